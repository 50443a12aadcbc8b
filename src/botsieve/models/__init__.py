"""The network, the trees and the search for nearest neighbours, as plain arrays and kernels."""
