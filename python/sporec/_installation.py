"""The check that tutorials run after installing."""

import sporec
from sporec.common.tensor import Tensor


def run_check() -> None:
    """Multiplies two tensors, and says so in MindSpore's words."""
    print("MindSpore version: ", sporec.__version__)
    product = (Tensor([1.0, 2.0, 3.0]) * Tensor([4.0, 5.0, 6.0])).asnumpy().tolist()
    if product != [4, 10, 18]:
        raise RuntimeError(f"[1, 2, 3] * [4, 5, 6] gave {product}")
    platform = sporec.get_context("device_target")
    print(
        "The result of multiplication calculation is correct, "
        f"MindSpore has been installed on platform [{platform}] successfully!"
    )
