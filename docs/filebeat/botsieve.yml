# Add this input to filebeat.yml, and change `--format eve` to `--format ecs` in the service.
filebeat.inputs:
  - type: filestream
    id: botsieve
    paths:
      - /var/log/botsieve/alerts.json
    parsers:
      - ndjson:
          target: ""
          overwrite_keys: true
          add_error_key: true
    # Newer releases wait for 1,024 bytes before they read a file, and one alert can be shorter.
    prospector.scanner.fingerprint.length: 256
