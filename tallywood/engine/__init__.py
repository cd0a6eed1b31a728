"""Numba kernels that bin columns, grow trees and traverse them."""
