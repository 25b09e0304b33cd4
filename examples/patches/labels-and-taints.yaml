# Set a pool aside for batch work. Both count when the node registers.
machine:
  nodeLabels:
    example.com/pool: batch
  nodeTaints:
    example.com/pool: batch:NoSchedule
