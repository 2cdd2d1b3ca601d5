#pragma once

#include "plugin/tf_api.h"

namespace sterling::plugin {

// Describes a platform with one device, or with none. The strings must outlive the process.
void describe_platform(SE_PlatformRegistrationParams& params, const char* name, const char* type,
                       bool has_device);

}  // namespace sterling::plugin
