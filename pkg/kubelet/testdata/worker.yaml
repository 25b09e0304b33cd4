args:
    - --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubeconfig
    - --cert-dir=/var/lib/kubelet/pki
    - --config=/etc/kubernetes/kubelet.yaml
    - --hostname-override=node-a
    - --kubeconfig=/etc/kubernetes/kubeconfig-kubelet
    - --node-ip=192.0.2.20
config:
    address: 0.0.0.0
    apiVersion: kubelet.config.k8s.io/v1beta1
    authentication:
        anonymous:
            enabled: false
        webhook:
            enabled: true
        x509:
            clientCAFile: /etc/kubernetes/pki/ca.crt
    authorization:
        mode: Webhook
    cgroupRoot: /
    clusterDNS:
        - 10.96.0.10
    clusterDomain: cluster.local
    containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
    failSwapOn: false
    kind: KubeletConfiguration
    logging:
        format: json
    oomScoreAdj: -450
    port: 10250
    protectKernelDefaults: true
    resolvConf: /etc/resolv.conf
    rotateCertificates: true
    serializeImagePulls: false
    shutdownGracePeriod: 30s
    shutdownGracePeriodCriticalPods: 10s
    staticPodPath: /etc/kubernetes/manifests
    streamingConnectionIdleTimeout: 5m0s
    systemReserved:
        cpu: 50m
        ephemeral-storage: 256Mi
        memory: 384Mi
        pid: "100"
    tlsMinVersion: VersionTLS13
expectedNodename: node-a
version: 1.34.3
