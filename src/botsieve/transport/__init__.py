"""How a federation's messages travel.

`wire.py` turns them into bytes. `https/` carries those over mutual TLS, as `flower_app` does over
stock Flower.
"""
