"""Starts the judge's server without Keras, which TensorFlow spends half of its import on."""

import gc
import os
import sys

from sterling._text import escape_what_cannot_be_shown

if __name__ == "__main__":
    # Importing such an entry raises ImportError, so TensorFlow takes Keras not to be installed.
    sys.modules.update(dict.fromkeys(["keras", "tf_keras"]))  # type: ignore[arg-type]
    # TensorFlow's own objects are no garbage, but each full collection would go through them all.
    gc.disable()
    from sterling._checking.judging import server

    gc.freeze()
    gc.enable()

    escape_what_cannot_be_shown()
    server.main()
    os._exit(0)  # TensorFlow takes a second to unload
