"""The `devops` workload: servers take the CPU figures of many hosts, as line protocol over HTTP."""
