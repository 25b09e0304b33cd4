# The same as main.yaml. The test fills in the certificates.
apiVersion: v1alpha1
kind: KubeletConfig
image: example.com/kubelet:v1.34.3
clusterDNS: [10.0.0.53]
extraArgs: {v: 2, a: [1.10, true]}
config: {maxPods: 50}
defaultRuntimeSeccompProfileEnabled: true
---
{apiVersion: v1alpha1, kind: KubeCredentialProviderConfig, configuration: {providers: []}}
---
apiVersion: v1alpha1
kind: KubeNodeConfig
registerWithFQDN: true
skipNodeRegistration: true
nodeIP:
  validSubnets: [192.0.2.0/24, "!192.0.2.9"]
labels: {a: 1.10}
annotations: {b: no}
taints: {c: NoSchedule, a: "v:NoSchedule", b: ":NoExecute"}
---
{apiVersion: v1alpha1, kind: KubeStaticPodConfig, name: web, pod: {spec: {containers: [{name: c, image: i}]}}}
---
{apiVersion: v1alpha1, kind: HostnameConfig, hostname: a.example, auto: off}
---
{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: 192.0.2.6}
---
{apiVersion: v1alpha1, kind: HCloudVIPConfig, name: 192.0.2.5}
---
{apiVersion: v1alpha1, kind: KubePrismConfig, port: 7000}
---
{apiVersion: v1alpha1, kind: KubeClusterConfig, endpoint: "https://192.0.2.1:6443"}
---
{apiVersion: v1alpha1, kind: KubeAPIServerCAConfig, issuingCA: {cert: %q}, acceptedCAs: [%q]}
---
{apiVersion: v1alpha1, kind: KubeNetworkConfig, dnsDomain: k.example, podSubnets: [10.1.0.0/16], serviceSubnets: ["fd00::/112"]}
---
{apiVersion: v1alpha1, kind: KubeInlineManifestConfig, name: m, manifest: "a: ${B}"}
