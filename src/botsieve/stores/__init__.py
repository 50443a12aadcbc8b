"""What a gateway's state folder holds for more than one command: marks, flows and updates."""
