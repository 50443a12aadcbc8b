"""The network, the trees and the baseline, as plain arrays and kernels."""
