node: n1
gpu:
  expect: 8
  timeout: 1m30s
xid: {ignore: [48, 94], reclassify: {63: RESET_GPU}}
listen: '[::1]:9742'
budget: {nodes: 10%}
patterns:
  - name: a
    match: (?<subject>b+)
groups:
  - nodes: n[1-3],a*
    mounts: [{path: /scratch}]
