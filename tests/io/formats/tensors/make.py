"""Write the files that test_pytorch.py reads. This needs PyTorch, which the tests do not."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent

if __name__ == "__main__":
    import torch

    torch.manual_seed(0)
    logits = 2 * torch.randn(3, 70).T[10:]
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    saved = {
        "logits": logits,
        "labels": labels,
        "half": logits[:, 0].half(),
        "bfloat": logits[:, 0].bfloat16(),
        "flag": labels > 0,
    }
    words = {"device": ["web", "app"] * 30, "classes": ["cat", "dog", "fox"]}
    torch.save(saved | words, HERE / "test.pt")
    torch.save(logits, HERE / "logits.pt")
    torch.save(labels, HERE / "labels.pt")
    saved["bfloat"] = saved["bfloat"].float()
    np.savez(HERE / "test.npz", **{name: own.numpy() for name, own in saved.items()}, **words)
