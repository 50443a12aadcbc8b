"""A PyTorch model of your own. Here: botsieve simulate FLOWS --learner own_model:Residual"""

from torch import Tensor, nn


class Residual(nn.Module):
    """It is built with the number of inputs and of classes, and gives a row of logits a flow."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, 64)
        self.block = nn.Sequential(
            nn.BatchNorm1d(64), nn.GELU(), nn.Dropout(0.1), nn.Linear(64, 64)
        )
        self.last = nn.Linear(64, classes)

    def forward(self, rows: Tensor) -> Tensor:
        hidden = self.first(rows)
        return self.last(hidden + self.block(hidden))
