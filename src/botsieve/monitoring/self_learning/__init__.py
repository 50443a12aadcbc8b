"""Learns each device from its first day, with no word from the operator, and keeps that current.

During that day the hunt judges the device, and what the hunt finds is left out. Later the baseline
gains the peers and services that have gone three days more without an alarm about the device. The
shapes of a service are learnt only once, so that nothing can walk them away in small steps.
"""
