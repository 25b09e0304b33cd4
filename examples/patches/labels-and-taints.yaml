# Reserve nodes for batch work. The taint is applied only when the node registers.
machine:
  nodeLabels:
    example.com/pool: batch
  nodeTaints:
    example.com/pool: batch:NoSchedule
