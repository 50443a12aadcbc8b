# botsieve is at 192.168.1.2.
/ip traffic-flow set enabled=yes interfaces=all active-flow-timeout=1m inactive-flow-timeout=15s
/ip traffic-flow target add dst-address=192.168.1.2 port=2055 version=9 v9-template-timeout=1m
