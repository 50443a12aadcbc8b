"""The shared network and its guard."""

from functools import partial

from ..detector.shared_network import SharedNetwork
from ..errors import InputError
from ..models.network.perceptron import Network
from .encoding import expanded, without_logarithms
from .graph import Tensor, side_by_side, where
from .trees import forest_probabilities
from .verdicts import Translation, Verdicts, attack_columns, shared_out


def translate_network(part: SharedNetwork) -> Translation:
    if type(network := part.network) is not Network:
        raise InputError(
            f"Cannot export a network of another learner, {type(network).__name__}. For PyTorch, "
            "the result's trained_module() gives the model, which torch.onnx can export."
        )
    return Translation(part.encoder.fields, part.classes, partial(_judge, part, network))


def _judge(part: SharedNetwork, network: Network, values: Tensor) -> Verdicts:
    inputs = logits = expanded(part.encoder, values)
    for depth, (matrix, bias) in enumerate(network.layers(part.weights)):
        logits = (logits.apply("Relu") if depth else logits) @ matrix + bias
    logits = where(logits.isnan(), 0, logits.clip(-1e30, 1e30))
    shares, predicted = logits.apply("Softmax"), logits.argmax()
    if part.guard:
        guard = without_logarithms(part.guard, part.encoder)
        support = forest_probabilities(guard, side_by_side([inputs, values])).columns([0])
        vetoed = predicted.equals(0) & (support < part.least_support)
        attacks = attack_columns(logits, len(part.classes))
        shares = where(vetoed, shared_out(1 - support, attacks.apply("Softmax")), shares)
        predicted = where(vetoed, 1 + attacks.argmax(), predicted)
    return Verdicts(shares, predicted, 1 - shares.columns([0]))
