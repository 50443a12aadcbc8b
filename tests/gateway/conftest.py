from deployment.conftest import rig  # noqa: F401
