"""Install commands for messages. They name the source directory, because gluonseg is not on PyPI."""


def format_install_command(extra: str | None = None, use_cuda_mxnet: bool = False) -> str:
    """Return a phrase such as '`pip install ".[geo]"` in gluonseg's source directory'."""
    target = f'".[{extra}]"' if extra else "."
    return f"`{'GLUONSEG_GPU=1 ' * use_cuda_mxnet}pip install {target}` in gluonseg's source directory"
