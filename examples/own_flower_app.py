"""A Flower app of your own, in which FedSecure takes the place of FedAvg.

Its nodes fit a line to generated points. Start one with `--node-config 'liar=true'`, and it fits
the opposite line.
"""

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from botsieve.federation.rules.fedsecure import FedSecure
from botsieve.flower_app.strategy import RuleStrategy

SLOPES = np.array([3.0, -2.0, 0.5])

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    strategy = RuleStrategy(FedSecure(), min_available_nodes=3, fraction_evaluate=0.0)
    result = strategy.start(grid, ArrayRecord([np.zeros(3)]), num_rounds=2, timeout=300)
    print("Slopes:", result.arrays.to_numpy_ndarrays()[0].round(2).tolist())
    for node, standing in strategy.standings[2].items():
        print(f"{node} has weight {standing.weight:.2f}: {standing.reason}")


@client.train()
def train(message: Message, context: Context) -> Message:
    """Nothing here is botsieve's: it is what Flower's FedAvg expects."""
    (slopes,) = message.content["arrays"].to_numpy_ndarrays()
    points = np.random.default_rng(context.node_id).normal(size=(1000, 3))
    heights = points @ (-SLOPES if context.node_config.get("liar") else SLOPES)
    for _ in range(10):
        slopes = slopes - 0.2 * points.T @ (points @ slopes - heights) / len(points)
    metrics = MetricRecord({"num-examples": len(points)})
    content = RecordDict({"arrays": ArrayRecord([slopes]), "metrics": metrics})
    return Message(content, reply_to=message)
