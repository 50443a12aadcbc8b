"""The experiments of FedSecure (Alkazaz 2026), and the questions that it leaves open."""
