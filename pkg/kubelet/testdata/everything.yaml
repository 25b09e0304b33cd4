image: registry.example/kubelet:v1.34.3
args:
    - --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubeconfig
    - --cert-dir=/var/lib/kubelet/pki
    - --cloud-provider=external
    - --config=/etc/kubernetes/kubelet.yaml
    - --hostname-override=node-a
    - --image-credential-provider-bin-dir=/opt/providers
    - --image-credential-provider-config=/etc/kubernetes/kubelet-credentialproviderconfig.yaml
    - --kubeconfig=/etc/kubernetes/kubeconfig-kubelet
    - --node-ip=192.0.2.20,2001:db8::20
    - --node-labels=rack=a
    - --v=2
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
    cgroupDriver: systemd
    cgroupRoot: /
    clusterDNS:
        - 10.96.0.10
    clusterDomain: cluster.local
    containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
    failSwapOn: false
    featureGates:
        LocalStorageCapacityIsolationFSQuotaMonitoring: true
    kind: KubeletConfiguration
    kubeletCgroups: /kubelet
    logging:
        format: json
    maxPods: 50
    oomScoreAdj: -450
    port: 10250
    protectKernelDefaults: false
    registerWithTaints:
        - effect: NoSchedule
          key: pool
          value: batch
    resolvConf: /etc/resolv.conf
    rotateCertificates: true
    seccompDefault: true
    serializeImagePulls: false
    shutdownGracePeriod: 30s
    shutdownGracePeriodCriticalPods: 10s
    staticPodPath: /etc/kubernetes/keelson-manifests
    staticPodURL: https://pods.example/list
    streamingConnectionIdleTimeout: 5m0s
    systemCgroups: /system
    systemReserved:
        cpu: 50m
        ephemeral-storage: 256Mi
        memory: 512Mi
        pid: "100"
    tlsMinVersion: VersionTLS13
expectedNodename: node-a
extraMounts:
    - source: /srv
      destination: /srv
      type: bind
      options:
        - rshared
credentialProviderConfig:
    apiVersion: kubelet.config.k8s.io/v1
    kind: CredentialProviderConfig
    providers:
        - apiVersion: credentialprovider.kubelet.k8s.io/v1beta1
          defaultCacheDuration: 1h
          matchImages:
            - '*.example'
          name: ecr
binary: /usr/bin/kubelet
version: 1.34.3
awaits:
    - containerd
