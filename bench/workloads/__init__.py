"""The workloads, by name."""

from bench.workloads import fleet, many, plant

WORKLOADS = {each.name: each for each in (plant.WORKLOAD, fleet.WORKLOAD, many.WORKLOAD)}
