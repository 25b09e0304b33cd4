# The test fills in the certificates.
version: v1alpha1
machine:
  kubelet:
    image: example.com/kubelet:v1.34.3
    clusterDNS: [10.0.0.53]
    extraArgs: {v: 2, a: [1.10, true]}
    extraConfig: {maxPods: 50}
    credentialProviderConfig: {providers: []}
    defaultRuntimeSeccompProfileEnabled: true
    disableManifestsDirectory: true
    registerWithFQDN: true
    skipNodeRegistration: true
    nodeIP:
      validSubnets: [192.0.2.0/24, "! 192.0.2.9"]
  nodeLabels: {a: 1.10}
  nodeAnnotations: {b: no}
  nodeTaints: {c: NoSchedule, a: "v:NoSchedule", b: ":NoExecute"}
  pods:
    - metadata: {name: web}
      spec: {containers: [{name: c, image: i}]}
  network:
    hostname: a.example
    interfaces:
      - vip: {ip: 192.0.2.5}
        vlans: [{vip: {ip: 192.0.2.6}}]
  features:
    kubePrism: {enabled: true, port: 7000}
cluster:
  controlPlane: {endpoint: "https://192.0.2.1:6443"}
  ca: {crt: %q}
  acceptedCAs: [{crt: %q}]
  network:
    dnsDomain: k.example
    podSubnets: [10.1.0.0/16]
    serviceSubnets: ["fd00::/112"]
  inlineManifests: [{name: m, contents: "a: ${B}"}]
