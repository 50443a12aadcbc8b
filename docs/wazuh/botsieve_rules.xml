<!-- For Wazuh 4.1 and later 4.x; Wazuh 5 takes no XML rules.
     Copy to /var/ossec/etc/rules/ on the manager, and restart it.
     Wazuh's rule 86601 matches any EVE alert. -->
<group name="ids,botsieve,">
  <rule id="100700" level="3">
    <if_sid>86601</if_sid>
    <field name="alert.signature_id" type="pcre2">^1000[01]\d\d$</field>
    <field name="alert.signature">^botsieve: </field>
    <description>$(alert.signature)</description>
  </rule>
  <rule id="100701" level="12">
    <if_sid>100700</if_sid>
    <field name="alert.severity">^1$</field>
    <description>$(alert.signature)</description>
  </rule>
  <rule id="100702" level="8">
    <if_sid>100700</if_sid>
    <field name="alert.severity">^2$</field>
    <description>$(alert.signature)</description>
  </rule>
  <rule id="100703" level="5">
    <if_sid>100700</if_sid>
    <field name="alert.severity">^3$</field>
    <description>$(alert.signature)</description>
  </rule>
  <!-- An incident keeps its severity as it closes, which should wake nobody. -->
  <rule id="100704" level="3">
    <if_sid>100701, 100702, 100703</if_sid>
    <field name="alert.metadata.status">closed</field>
    <description>$(alert.signature) (closed)</description>
  </rule>
</group>
