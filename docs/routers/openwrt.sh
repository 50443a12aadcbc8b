# Install the package softflowd first. botsieve is at 192.168.1.2.
uci set softflowd.@softflowd[0].enabled='1'
uci set softflowd.@softflowd[0].interface='br-lan'
uci set softflowd.@softflowd[0].host_port='192.168.1.2:2055'
uci set softflowd.@softflowd[0].export_version='9'
uci set softflowd.@softflowd[0].track_ipv6='1'
uci set softflowd.@softflowd[0].timeout='maxlife=60'
uci delete softflowd.@softflowd[0].sampling_rate
uci commit softflowd
/etc/init.d/softflowd restart
