// Stands in for a release of MLX that the module was not built against.
namespace mlx::core {

__attribute__((visibility("default"))) const char* version() { return "0.99.0"; }

}  // namespace mlx::core
