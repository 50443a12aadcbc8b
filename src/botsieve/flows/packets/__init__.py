"""From packets to flows and names. No step looks at a single packet in the interpreter.

`files` and `interface` give blocks of frames. `decoding` reads their headers, `services` tells
what their payloads look like, `metering` counts them into connections, and `sniffing` finds the
names. Each is one compiled pass over a block, and `capturing` runs them in turn.
"""
