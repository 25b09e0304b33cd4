# What the released build wrote on a test host. Recorded by TestUpgradeFromTheRelease with -upgrade.record; do not edit.
files:
  /etc/keelson/config.yaml:
    content: |
      version: v1alpha1
      machine:
        kubelet:
          extraConfig:
            evictionHard: {memory.available: 100Mi, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
      cluster:
        controlPlane:
          endpoint: https://198.51.100.1:6443
        token: abcdef.0123456789abcdef
        ca:
          crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJiekNDQVJhZ0F3SUJBZ0lVYS9mNTVBcTI2VGJ1NTR0dExuY0R0ZGowSDNjd0NnWUlLb1pJemowRUF3SXcKRlRFVE1CRUdBMVVFQXhNS2EzVmlaWEp1WlhSbGN6QWdGdzAzTURBeE1ERXdNREF3TURCYUdBODVPVGs1TURFdwpNVEF3TURBd01Gb3dGVEVUTUJFR0ExVUVBeE1LYTNWaVpYSnVaWFJsY3pCWk1CTUdCeXFHU000OUFnRUdDQ3FHClNNNDlBd0VIQTBJQUJMVnhjUEp6K0hFZHVWeG5jN01zaWJWRXBoMURhOEVpZTl2QjJKdVRlZUJjNmNrcFdXaWUKNnRSN28zSVVBd1J0dDZ1M0hGL3FQUlY0d0hXTmlrREovSWFqUWpCQU1BNEdBMVVkRHdFQi93UUVBd0lDQkRBUApCZ05WSFJNQkFmOEVCVEFEQVFIL01CMEdBMVVkRGdRV0JCUlZqczNBS09vbVBnOWFaRFFNd2xpV0VEOXpUVEFLCkJnZ3Foa2pPUFFRREFnTkhBREJFQWlCTVV5N09BblVUd1FRNG5RalpwZXQwc0o5OUZOTlpvSVdtbEIyWjF5ZlkKV1FJZ01LbVBveXVDVU5SOTBWbk9ZUXB5SzVuVnNtVUpEU2FpVEhVTlJiTXcvT009Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
      ---
      apiVersion: keelson.dev/v1alpha1
      kind: HostConfig
      resolvConf: /etc/resolv.conf
      probation: 1s
    mode: 384
  /etc/keelson/patches/host.yaml:
    content: |
      {apiVersion: keelson.dev/v1alpha1, kind: HostConfig, kubeletBinary: /usr/local/bin/sample-kubelet, mode: container}
    mode: 384
  /etc/keelson/patches/pods.yaml:
    content: |
      machine: {kubelet: {extraConfig: {maxPods: 43}}}
    mode: 384
  /etc/kubernetes/bootstrap-kubeconfig:
    content: |
      apiVersion: v1
      kind: Config
      current-context: node
      contexts: [{name: node, context: {cluster: cluster, user: kubelet}}]
      clusters: [{name: cluster, cluster: {server: "https://198.51.100.1:6443", certificate-authority-data: "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJiekNDQVJhZ0F3SUJBZ0lVYS9mNTVBcTI2VGJ1NTR0dExuY0R0ZGowSDNjd0NnWUlLb1pJemowRUF3SXcKRlRFVE1CRUdBMVVFQXhNS2EzVmlaWEp1WlhSbGN6QWdGdzAzTURBeE1ERXdNREF3TURCYUdBODVPVGs1TURFdwpNVEF3TURBd01Gb3dGVEVUTUJFR0ExVUVBeE1LYTNWaVpYSnVaWFJsY3pCWk1CTUdCeXFHU000OUFnRUdDQ3FHClNNNDlBd0VIQTBJQUJMVnhjUEp6K0hFZHVWeG5jN01zaWJWRXBoMURhOEVpZTl2QjJKdVRlZUJjNmNrcFdXaWUKNnRSN28zSVVBd1J0dDZ1M0hGL3FQUlY0d0hXTmlrREovSWFqUWpCQU1BNEdBMVVkRHdFQi93UUVBd0lDQkRBUApCZ05WSFJNQkFmOEVCVEFEQVFIL01CMEdBMVVkRGdRV0JCUlZqczNBS09vbVBnOWFaRFFNd2xpV0VEOXpUVEFLCkJnZ3Foa2pPUFFRREFnTkhBREJFQWlCTVV5N09BblVUd1FRNG5RalpwZXQwc0o5OUZOTlpvSVdtbEIyWjF5ZlkKV1FJZ01LbVBveXVDVU5SOTBWbk9ZUXB5SzVuVnNtVUpEU2FpVEhVTlJiTXcvT009Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K"}}]
      users: [{name: kubelet, user: {token: "abcdef.0123456789abcdef"}}]
    mode: 384
  /etc/kubernetes/kubelet.yaml:
    content: |
      # Keelson writes this file, and undoes edits to it. Change the machine config instead.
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
      cgroupDriver: cgroupfs
      cgroupRoot: /
      clusterDNS:
      - 10.96.0.10
      clusterDomain: cluster.local
      containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
      evictionHard:
        imagefs.available: 0%
        imagefs.inodesFree: 0%
        memory.available: 100Mi
        nodefs.available: 0%
        nodefs.inodesFree: 0%
      failSwapOn: false
      kind: KubeletConfiguration
      logging:
        format: json
      maxPods: 43
      oomScoreAdj: -450
      port: 10250
      protectKernelDefaults: false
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
        pid: '100'
      tlsMinVersion: VersionTLS13
    mode: 384
  /etc/kubernetes/pki/ca.crt:
    content: |
      -----BEGIN CERTIFICATE-----
      MIIBbzCCARagAwIBAgIUa/f55Aq26Tbu54ttLncDtdj0H3cwCgYIKoZIzj0EAwIw
      FTETMBEGA1UEAxMKa3ViZXJuZXRlczAgFw03MDAxMDEwMDAwMDBaGA85OTk5MDEw
      MTAwMDAwMFowFTETMBEGA1UEAxMKa3ViZXJuZXRlczBZMBMGByqGSM49AgEGCCqG
      SM49AwEHA0IABLVxcPJz+HEduVxnc7MsibVEph1Da8Eie9vB2JuTeeBc6ckpWWie
      6tR7o3IUAwRtt6u3HF/qPRV4wHWNikDJ/IajQjBAMA4GA1UdDwEB/wQEAwICBDAP
      BgNVHRMBAf8EBTADAQH/MB0GA1UdDgQWBBRVjs3AKOomPg9aZDQMwliWED9zTTAK
      BggqhkjOPQQDAgNHADBEAiBMUy7OAnUTwQQ4nQjZpet0sJ99FNNZoIWmlB2Z1yfY
      WQIgMKmPoyuCUNR90VnOYQpyK5nVsmUJDSaiTHUNRbMw/OM=
      -----END CERTIFICATE-----
    mode: 420
  /var/lib/keelson/addresses:
    content: |
      198.51.100.10
    mode: 420
  /var/lib/keelson/format:
    content: |
      1
    mode: 420
  /var/lib/keelson/hostname:
    content: |
      sample
    mode: 420
  /var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet:
    content: |
      #!/bin/sh
      exec /usr/local/bin/kubelet "$@"
    mode: 493
  /var/lib/keelson/launch.json:
    content: '{"Spec":{"Image":"","Args":["--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubeconfig","--cert-dir=/var/lib/kubelet/pki","--config=/etc/kubernetes/kubelet.yaml","--hostname-override=sample","--kubeconfig=/etc/kubernetes/kubeconfig-kubelet","--node-ip=198.51.100.10"],"Config":"{\"address\":\"0.0.0.0\",\"apiVersion\":\"kubelet.config.k8s.io/v1beta1\",\"authentication\":{\"anonymous\":{\"enabled\":false},\"webhook\":{\"enabled\":true},\"x509\":{\"clientCAFile\":\"/etc/kubernetes/pki/ca.crt\"}},\"authorization\":{\"mode\":\"Webhook\"},\"cgroupDriver\":\"cgroupfs\",\"cgroupRoot\":\"/\",\"clusterDNS\":[\"10.96.0.10\"],\"clusterDomain\":\"cluster.local\",\"containerRuntimeEndpoint\":\"unix:///run/containerd/containerd.sock\",\"evictionHard\":{\"imagefs.available\":\"0%\",\"imagefs.inodesFree\":\"0%\",\"memory.available\":\"100Mi\",\"nodefs.available\":\"0%\",\"nodefs.inodesFree\":\"0%\"},\"failSwapOn\":false,\"kind\":\"KubeletConfiguration\",\"logging\":{\"format\":\"json\"},\"maxPods\":43,\"oomScoreAdj\":-450,\"port\":10250,\"protectKernelDefaults\":false,\"resolvConf\":\"/etc/resolv.conf\",\"rotateCertificates\":true,\"serializeImagePulls\":false,\"shutdownGracePeriod\":\"30s\",\"shutdownGracePeriodCriticalPods\":\"10s\",\"staticPodPath\":\"/etc/kubernetes/manifests\",\"streamingConnectionIdleTimeout\":\"5m0s\",\"systemReserved\":{\"cpu\":\"50m\",\"ephemeral-storage\":\"256Mi\",\"memory\":\"384Mi\",\"pid\":\"100\"},\"tlsMinVersion\":\"VersionTLS13\"}","ExpectedNodename":"sample","ExtraMounts":null,"CredentialProviderConfig":"","Binary":"/var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet","Version":"1.34.3","Awaits":null,"PinnedImage":""},"Secrets":{"Endpoint":"https://198.51.100.1:6443","CA":"-----BEGIN
      CERTIFICATE-----\nMIIBbzCCARagAwIBAgIUa/f55Aq26Tbu54ttLncDtdj0H3cwCgYIKoZIzj0EAwIw\nFTETMBEGA1UEAxMKa3ViZXJuZXRlczAgFw03MDAxMDEwMDAwMDBaGA85OTk5MDEw\nMTAwMDAwMFowFTETMBEGA1UEAxMKa3ViZXJuZXRlczBZMBMGByqGSM49AgEGCCqG\nSM49AwEHA0IABLVxcPJz+HEduVxnc7MsibVEph1Da8Eie9vB2JuTeeBc6ckpWWie\n6tR7o3IUAwRtt6u3HF/qPRV4wHWNikDJ/IajQjBAMA4GA1UdDwEB/wQEAwICBDAP\nBgNVHRMBAf8EBTADAQH/MB0GA1UdDgQWBBRVjs3AKOomPg9aZDQMwliWED9zTTAK\nBggqhkjOPQQDAgNHADBEAiBMUy7OAnUTwQQ4nQjZpet0sJ99FNNZoIWmlB2Z1yfY\nWQIgMKmPoyuCUNR90VnOYQpyK5nVsmUJDSaiTHUNRbMw/OM=\n-----END
      CERTIFICATE-----\n","BootstrapToken":"abcdef.0123456789abcdef"},"Pods":{}}'
    mode: 384
  /var/lib/keelson/revisions/000001.json:
    content: '{"sha256":"27b91ccccfefac2e569cb79b946306b9a7398a56e922605bc4d17a6b7762e65e","record":{"number":1,"time":"2026-12-29T04:08:59.554586728Z","cause":"start","layers":[{"name":"/etc/keelson/config.yaml","data":"dmVyc2lvbjogdjFhbHBoYTEKbWFjaGluZToKICBrdWJlbGV0OgogICAgZXh0cmFDb25maWc6CiAgICAgIGV2aWN0aW9uSGFyZDoge21lbW9yeS5hdmFpbGFibGU6IDEwME1pLCBub2RlZnMuYXZhaWxhYmxlOiAwJSwgbm9kZWZzLmlub2Rlc0ZyZWU6IDAlLCBpbWFnZWZzLmF2YWlsYWJsZTogMCUsIGltYWdlZnMuaW5vZGVzRnJlZTogMCV9CmNsdXN0ZXI6CiAgY29udHJvbFBsYW5lOgogICAgZW5kcG9pbnQ6IGh0dHBzOi8vMTk4LjUxLjEwMC4xOjY0NDMKICB0b2tlbjogYWJjZGVmLjAxMjM0NTY3ODlhYmNkZWYKICBjYToKICAgIGNydDogTFMwdExTMUNSVWRKVGlCRFJWSlVTVVpKUTBGVVJTMHRMUzB0Q2sxSlNVSmlla05EUVZKaFowRjNTVUpCWjBsVllTOW1OVFZCY1RJMlZHSjFOVFIwZEV4dVkwUjBaR293U0ROamQwTm5XVWxMYjFwSmVtb3dSVUYzU1hjS1JsUkZWRTFDUlVkQk1WVkZRWGhOUzJFelZtbGFXRXAxV2xoU2JHTjZRV2RHZHpBelRVUkJlRTFFUlhkTlJFRjNUVVJDWVVkQk9EVlBWR3MxVFVSRmR3cE5WRUYzVFVSQmQwMUdiM2RHVkVWVVRVSkZSMEV4VlVWQmVFMUxZVE5XYVZwWVNuVmFXRkpzWTNwQ1drMUNUVWRDZVhGSFUwMDBPVUZuUlVkRFEzRkhDbE5OTkRsQmQwVklRVEJKUVVKTVZuaGpVRXA2SzBoRlpIVldlRzVqTjAxemFXSldSWEJvTVVSaE9FVnBaVGwyUWpKS2RWUmxaVUpqTm1OcmNGZFhhV1VLTm5SU04yOHpTVlZCZDFKMGREWjFNMGhHTDNGUVVsWTBkMGhYVG1sclJFb3ZTV0ZxVVdwQ1FVMUJORWRCTVZWa1JIZEZRaTkzVVVWQmQwbERRa1JCVUFwQ1owNVdTRkpOUWtGbU9FVkNWRUZFUVZGSUwwMUNNRWRCTVZWa1JHZFJWMEpDVWxacWN6TkJTMDl2YlZCbk9XRmFSRkZOZDJ4cFYwVkVPWHBVVkVGTENrSm5aM0ZvYTJwUFVGRlJSRUZuVGtoQlJFSkZRV2xDVFZWNU4wOUJibFZVZDFGUk5HNVJhbHB3WlhRd2MwbzVPVVpPVGxwdlNWZHRiRUl5V2pGNVpsa0tWMUZKWjAxTGJWQnZlWFZEVlU1U09UQldiazlaVVhCNVN6VnVWbk50VlVwRVUyRnBWRWhWVGxKaVRYY3ZUMDA5Q2kwdExTMHRSVTVFSUVORlVsUkpSa2xEUVZSRkxTMHRMUzBLCi0tLQphcGlWZXJzaW9uOiBrZWVsc29uLmRldi92MWFscGhhMQpraW5kOiBIb3N0Q29uZmlnCnJlc29sdkNvbmY6IC9ldGMvcmVzb2x2LmNvbmYKcHJvYmF0aW9uOiAxcwo="},{"name":"/etc/keelson/patches/host.yaml","data":"e2FwaVZlcnNpb246IGtlZWxzb24uZGV2L3YxYWxwaGExLCBraW5kOiBIb3N0Q29uZmlnLCBrdWJlbGV0QmluYXJ5OiAvdXNyL2xvY2FsL2Jpbi9zYW1wbGUta3ViZWxldCwgbW9kZTogY29udGFpbmVyfQo="}],"kubelet":{"source":"/usr/local/bin/sample-kubelet","binary":"/var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet","version":"1.34.3"},"changed":["/etc/keelson/config.yaml","/etc/keelson/patches/host.yaml"],"checksum":"168efe9815664c9dbf8eb25f868c2931","stage":"kept"}}'
    mode: 384
  /var/lib/keelson/revisions/000002.json:
    content: '{"sha256":"f7390b9811bbd5c03c2196add2dbf56a05a0524233b9608e78f050442dd92251","record":{"number":2,"time":"2026-12-29T04:09:02.534859633Z","cause":"apply","author":"root","layers":[{"name":"/etc/keelson/config.yaml","data":"dmVyc2lvbjogdjFhbHBoYTEKbWFjaGluZToKICBrdWJlbGV0OgogICAgZXh0cmFDb25maWc6CiAgICAgIGV2aWN0aW9uSGFyZDoge21lbW9yeS5hdmFpbGFibGU6IDEwME1pLCBub2RlZnMuYXZhaWxhYmxlOiAwJSwgbm9kZWZzLmlub2Rlc0ZyZWU6IDAlLCBpbWFnZWZzLmF2YWlsYWJsZTogMCUsIGltYWdlZnMuaW5vZGVzRnJlZTogMCV9CmNsdXN0ZXI6CiAgY29udHJvbFBsYW5lOgogICAgZW5kcG9pbnQ6IGh0dHBzOi8vMTk4LjUxLjEwMC4xOjY0NDMKICB0b2tlbjogYWJjZGVmLjAxMjM0NTY3ODlhYmNkZWYKICBjYToKICAgIGNydDogTFMwdExTMUNSVWRKVGlCRFJWSlVTVVpKUTBGVVJTMHRMUzB0Q2sxSlNVSmlla05EUVZKaFowRjNTVUpCWjBsVllTOW1OVFZCY1RJMlZHSjFOVFIwZEV4dVkwUjBaR293U0ROamQwTm5XVWxMYjFwSmVtb3dSVUYzU1hjS1JsUkZWRTFDUlVkQk1WVkZRWGhOUzJFelZtbGFXRXAxV2xoU2JHTjZRV2RHZHpBelRVUkJlRTFFUlhkTlJFRjNUVVJDWVVkQk9EVlBWR3MxVFVSRmR3cE5WRUYzVFVSQmQwMUdiM2RHVkVWVVRVSkZSMEV4VlVWQmVFMUxZVE5XYVZwWVNuVmFXRkpzWTNwQ1drMUNUVWRDZVhGSFUwMDBPVUZuUlVkRFEzRkhDbE5OTkRsQmQwVklRVEJKUVVKTVZuaGpVRXA2SzBoRlpIVldlRzVqTjAxemFXSldSWEJvTVVSaE9FVnBaVGwyUWpKS2RWUmxaVUpqTm1OcmNGZFhhV1VLTm5SU04yOHpTVlZCZDFKMGREWjFNMGhHTDNGUVVsWTBkMGhYVG1sclJFb3ZTV0ZxVVdwQ1FVMUJORWRCTVZWa1JIZEZRaTkzVVVWQmQwbERRa1JCVUFwQ1owNVdTRkpOUWtGbU9FVkNWRUZFUVZGSUwwMUNNRWRCTVZWa1JHZFJWMEpDVWxacWN6TkJTMDl2YlZCbk9XRmFSRkZOZDJ4cFYwVkVPWHBVVkVGTENrSm5aM0ZvYTJwUFVGRlJSRUZuVGtoQlJFSkZRV2xDVFZWNU4wOUJibFZVZDFGUk5HNVJhbHB3WlhRd2MwbzVPVVpPVGxwdlNWZHRiRUl5V2pGNVpsa0tWMUZKWjAxTGJWQnZlWFZEVlU1U09UQldiazlaVVhCNVN6VnVWbk50VlVwRVUyRnBWRWhWVGxKaVRYY3ZUMDA5Q2kwdExTMHRSVTVFSUVORlVsUkpSa2xEUVZSRkxTMHRMUzBLCi0tLQphcGlWZXJzaW9uOiBrZWVsc29uLmRldi92MWFscGhhMQpraW5kOiBIb3N0Q29uZmlnCnJlc29sdkNvbmY6IC9ldGMvcmVzb2x2LmNvbmYKcHJvYmF0aW9uOiAxcwo="},{"name":"/etc/keelson/patches/host.yaml","data":"e2FwaVZlcnNpb246IGtlZWxzb24uZGV2L3YxYWxwaGExLCBraW5kOiBIb3N0Q29uZmlnLCBrdWJlbGV0QmluYXJ5OiAvdXNyL2xvY2FsL2Jpbi9zYW1wbGUta3ViZWxldCwgbW9kZTogY29udGFpbmVyfQo="},{"name":"/etc/keelson/patches/pods.yaml","data":"bWFjaGluZToge2t1YmVsZXQ6IHtleHRyYUNvbmZpZzoge21heFBvZHM6IDQyfX19Cg=="}],"kubelet":{"source":"/usr/local/bin/sample-kubelet","binary":"/var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet","version":"1.34.3"},"base":1,"changed":["/etc/keelson/patches/pods.yaml"],"checksum":"19fb5854dcf70896b773b31bceabb849","stage":"kept"}}'
    mode: 384
  /var/lib/keelson/revisions/000003.json:
    content: '{"sha256":"15f5daf127d719cdda265a38882d0b7d24485e5a2c438808d0cc41066aad6000","record":{"number":3,"time":"2026-12-29T04:09:04.131659475Z","cause":"apply","author":"root","layers":[{"name":"/etc/keelson/config.yaml","data":"dmVyc2lvbjogdjFhbHBoYTEKbWFjaGluZToKICBrdWJlbGV0OgogICAgZXh0cmFDb25maWc6CiAgICAgIGV2aWN0aW9uSGFyZDoge21lbW9yeS5hdmFpbGFibGU6IDEwME1pLCBub2RlZnMuYXZhaWxhYmxlOiAwJSwgbm9kZWZzLmlub2Rlc0ZyZWU6IDAlLCBpbWFnZWZzLmF2YWlsYWJsZTogMCUsIGltYWdlZnMuaW5vZGVzRnJlZTogMCV9CmNsdXN0ZXI6CiAgY29udHJvbFBsYW5lOgogICAgZW5kcG9pbnQ6IGh0dHBzOi8vMTk4LjUxLjEwMC4xOjY0NDMKICB0b2tlbjogYWJjZGVmLjAxMjM0NTY3ODlhYmNkZWYKICBjYToKICAgIGNydDogTFMwdExTMUNSVWRKVGlCRFJWSlVTVVpKUTBGVVJTMHRMUzB0Q2sxSlNVSmlla05EUVZKaFowRjNTVUpCWjBsVllTOW1OVFZCY1RJMlZHSjFOVFIwZEV4dVkwUjBaR293U0ROamQwTm5XVWxMYjFwSmVtb3dSVUYzU1hjS1JsUkZWRTFDUlVkQk1WVkZRWGhOUzJFelZtbGFXRXAxV2xoU2JHTjZRV2RHZHpBelRVUkJlRTFFUlhkTlJFRjNUVVJDWVVkQk9EVlBWR3MxVFVSRmR3cE5WRUYzVFVSQmQwMUdiM2RHVkVWVVRVSkZSMEV4VlVWQmVFMUxZVE5XYVZwWVNuVmFXRkpzWTNwQ1drMUNUVWRDZVhGSFUwMDBPVUZuUlVkRFEzRkhDbE5OTkRsQmQwVklRVEJKUVVKTVZuaGpVRXA2SzBoRlpIVldlRzVqTjAxemFXSldSWEJvTVVSaE9FVnBaVGwyUWpKS2RWUmxaVUpqTm1OcmNGZFhhV1VLTm5SU04yOHpTVlZCZDFKMGREWjFNMGhHTDNGUVVsWTBkMGhYVG1sclJFb3ZTV0ZxVVdwQ1FVMUJORWRCTVZWa1JIZEZRaTkzVVVWQmQwbERRa1JCVUFwQ1owNVdTRkpOUWtGbU9FVkNWRUZFUVZGSUwwMUNNRWRCTVZWa1JHZFJWMEpDVWxacWN6TkJTMDl2YlZCbk9XRmFSRkZOZDJ4cFYwVkVPWHBVVkVGTENrSm5aM0ZvYTJwUFVGRlJSRUZuVGtoQlJFSkZRV2xDVFZWNU4wOUJibFZVZDFGUk5HNVJhbHB3WlhRd2MwbzVPVVpPVGxwdlNWZHRiRUl5V2pGNVpsa0tWMUZKWjAxTGJWQnZlWFZEVlU1U09UQldiazlaVVhCNVN6VnVWbk50VlVwRVUyRnBWRWhWVGxKaVRYY3ZUMDA5Q2kwdExTMHRSVTVFSUVORlVsUkpSa2xEUVZSRkxTMHRMUzBLCi0tLQphcGlWZXJzaW9uOiBrZWVsc29uLmRldi92MWFscGhhMQpraW5kOiBIb3N0Q29uZmlnCnJlc29sdkNvbmY6IC9ldGMvcmVzb2x2LmNvbmYKcHJvYmF0aW9uOiAxcwo="},{"name":"/etc/keelson/patches/host.yaml","data":"e2FwaVZlcnNpb246IGtlZWxzb24uZGV2L3YxYWxwaGExLCBraW5kOiBIb3N0Q29uZmlnLCBrdWJlbGV0QmluYXJ5OiAvdXNyL2xvY2FsL2Jpbi9zYW1wbGUta3ViZWxldCwgbW9kZTogY29udGFpbmVyfQo="},{"name":"/etc/keelson/patches/pods.yaml","data":"bWFjaGluZToge2t1YmVsZXQ6IHtleHRyYUNvbmZpZzoge21heFBvZHM6IDQzfX19Cg=="}],"kubelet":{"source":"/usr/local/bin/sample-kubelet","binary":"/var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet","version":"1.34.3"},"base":2,"changed":["/etc/keelson/patches/pods.yaml"],"checksum":"211709179a7c5d279eeeefcbed6ee6e9","stage":"kept"}}'
    mode: 384
  /var/lib/kubelet/pki/keelson-cluster-ca.pem:
    content: |
      -----BEGIN CERTIFICATE-----
      MIIBbzCCARagAwIBAgIUa/f55Aq26Tbu54ttLncDtdj0H3cwCgYIKoZIzj0EAwIw
      FTETMBEGA1UEAxMKa3ViZXJuZXRlczAgFw03MDAxMDEwMDAwMDBaGA85OTk5MDEw
      MTAwMDAwMFowFTETMBEGA1UEAxMKa3ViZXJuZXRlczBZMBMGByqGSM49AgEGCCqG
      SM49AwEHA0IABLVxcPJz+HEduVxnc7MsibVEph1Da8Eie9vB2JuTeeBc6ckpWWie
      6tR7o3IUAwRtt6u3HF/qPRV4wHWNikDJ/IajQjBAMA4GA1UdDwEB/wQEAwICBDAP
      BgNVHRMBAf8EBTADAQH/MB0GA1UdDgQWBBRVjs3AKOomPg9aZDQMwliWED9zTTAK
      BggqhkjOPQQDAgNHADBEAiBMUy7OAnUTwQQ4nQjZpet0sJ99FNNZoIWmlB2Z1yfY
      WQIgMKmPoyuCUNR90VnOYQpyK5nVsmUJDSaiTHUNRbMw/OM=
      -----END CERTIFICATE-----
    mode: 420
history:
- cause: start
  changed:
  - /etc/keelson/config.yaml
  - /etc/keelson/patches/host.yaml
  kubeletVersion: 1.34.3
  number: 1
  state: superseded
  time: "2026-12-29T04:08:59.554586728Z"
- author: root
  cause: apply
  changed:
  - /etc/keelson/patches/pods.yaml
  kubeletVersion: 1.34.3
  number: 2
  state: superseded
  time: "2026-12-29T04:09:02.534859633Z"
- author: root
  cause: apply
  changed:
  - /etc/keelson/patches/pods.yaml
  kubeletVersion: 1.34.3
  number: 3
  state: active
  time: "2026-12-29T04:09:04.131659475Z"
kubeletArgs:
- /var/lib/keelson/kubelets/822e4dcdcb84fdee/kubelet
- --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubeconfig
- --cert-dir=/var/lib/kubelet/pki
- --config=/etc/kubernetes/kubelet.yaml
- --hostname-override=sample
- --kubeconfig=/etc/kubernetes/kubeconfig-kubelet
- --node-ip=198.51.100.10
kubeletEnv:
- KEELSON_RUN=850f357250fc3b93fb5380e497b5306a 1798517344301
- KEELSON_OWNER=process:/var/lib/keelson
