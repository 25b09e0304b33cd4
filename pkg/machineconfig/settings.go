package machineconfig

import (
	"strings"
	"sync"

	kubeletshape "github.com/keelson-project/keelson/pkg/internal/shape"
)

const (
	talosVersion   = "v1alpha1"
	keelsonVersion = "keelson.dev/v1alpha1"
)

// documentShapes lists every setting that is read, by the kind of its document; "" is the main one.
var documentShapes = sync.OnceValue(func() map[string]*shape {
	main := object("", text("version", "The config's format.", talosVersion), machineShape(), clusterShape()).unused("debug", "persist")

	// same gives a setting of the main document its other spelling.
	same := func(key, alias string) *shape {
		s := main
		for step := range strings.SplitSeq(alias, ".") {
			s = s.child(step)
		}

		spelling := *s
		spelling.key, spelling.alias = key, alias

		return &spelling
	}
	kubelet := func(key string) *shape { return same(key, "machine.kubelet."+key) }
	network := func(key string) *shape { return same(key, "cluster.network."+key) }
	vip := func() *shape { return text("name", "A floating address, which is never the node's.") }
	name := func() *shape { return text("name", "Tells this document from others of its kind.") }

	shapes := map[string]*shape{"": main}

	for _, document := range []*shape{
		object("KubeletConfig", kubelet("image"), kubelet("clusterDNS"), kubelet("extraArgs"),
			same("config", "machine.kubelet.extraConfig"), kubelet("defaultRuntimeSeccompProfileEnabled")),
		object("KubeCredentialProviderConfig", same("configuration", "machine.kubelet.credentialProviderConfig").replace()),
		object("KubeNodeConfig", kubelet("registerWithFQDN"), kubelet("skipNodeRegistration"),
			object("nodeIP", same("validSubnets", "machine.kubelet.nodeIP.validSubnets")),
			same("labels", "machine.nodeLabels"), same("annotations", "machine.nodeAnnotations"), same("taints", "machine.nodeTaints")),
		object("KubeStaticPodConfig", name(), free("pod", "A static pod.").asWritten().replace()),
		object("HostnameConfig", same("hostname", "machine.network.hostname"), text("auto", "Any value leaves the node with the host's own name.")),
		openObject("Layer2VIPConfig", vip()),
		openObject("HCloudVIPConfig", vip()),
		openObject("KubePrismConfig", same("port", "machine.features.kubePrism.port")),
		openObject("KubeClusterConfig", same("endpoint", "cluster.controlPlane.endpoint")),
		object("KubeAPIServerCAConfig", object("issuingCA", same("cert", "cluster.ca.crt")).unused("key"),
			texts("acceptedCAs", "More authorities to trust, in PEM.")),
		openObject("KubeNetworkConfig", network("dnsDomain"), network("podSubnets"), network("serviceSubnets")),
		object("KubeInlineManifestConfig", name(), text("manifest", "Kubernetes objects.").asWritten()),
		hostShape(),
	} {
		version := talosVersion
		if document.key == "HostConfig" {
			version = keelsonVersion
		}

		document.fields = append(document.fields, text("apiVersion", "", version), text("kind", "", document.key))
		shapes[document.key] = document
	}

	return shapes
})

func machineShape() *shape {
	vip := openObject("vip", text("ip", "A floating address, which is never the node's."))

	return object("machine",
		text("type", "Decides how much memory is reserved for the system.", "worker", "controlplane", "init"),
		kubeletShape(),
		mapOf("nodeLabels", "Labels for the Node.", text("", "")),
		mapOf("nodeAnnotations", "Annotations for the Node.", text("", "")),
		mapOf("nodeTaints", "Taints that the Node registers with: value:Effect, :Effect or Effect.", text("", "")),
		list("pods", "Static pods.", free("", "").asWritten()),
		openObject("network",
			text("hostname", "Names the node. The host is never renamed."),
			list("interfaces", "Read for their floating addresses only.", openObject("", vip, list("vlans", "", openObject("", vip))))),
		openObject("features",
			boolean("diskQuotaSupport", "Turns on the kubelet's file system quota monitoring."),
			object("kubePrism", boolean("enabled", "Talos's loopback proxy to the API server."), count("port", "The loopback port of KubePrism."))),
	).unused(strings.Fields(`token ca acceptedCAs certSANs controlPlane disks install files env time sysctls sysfs registries
		systemDiskEncryption udev logging kernel seccompProfiles baseRuntimeSpecOverrides`)...)
}

func kubeletShape() *shape {
	mapping := object("", count("containerID", ""), count("hostID", ""), count("size", ""))

	return object("kubelet",
		text("image", "The kubelet's container image. Its tag tells the version."),
		texts("clusterDNS", "The DNS servers for pods. Default: the tenth address of each service subnet."),
		mapOf("extraArgs", "Kubelet flags, without dashes. A list repeats the flag.", &shape{form: formArg, item: text("", ""), replaced: true}),
		kubeletFile("extraConfig", "KubeletConfiguration fields.", kubeletshape.Config),
		boolean("defaultRuntimeSeccompProfileEnabled", "Runs every pod under the runtime's seccomp profile."),
		list("extraMounts", "Mounts for a kubelet that runs in a container.", object("",
			text("source", ""), text("destination", ""), text("type", ""), texts("options", ""),
			list("uidMappings", "", mapping), list("gidMappings", "", mapping))),
		boolean("disableManifestsDirectory", "Ignores /etc/kubernetes/manifests."),
		kubeletFile("credentialProviderConfig", "A CredentialProviderConfig, for pulling images.", kubeletshape.Providers),
		boolean("registerWithFQDN", "Keeps the domain in the node's name."),
		boolean("skipNodeRegistration", "Runs the kubelet with no cluster."),
		object("nodeIP", texts("validSubnets", `Where the node's addresses may be. "!" excludes.`)),
	)
}

func clusterShape() *shape {
	certificate := func(key string) *shape {
		return object(key, text("crt", "The cluster's authority: PEM, or base64 of PEM.")).unused("key")
	}

	return object("cluster",
		object("controlPlane", text("endpoint", "The API server's URL.")).unused("localAPIServerPort"),
		certificate("ca"),
		list("acceptedCAs", "More authorities to trust.", certificate("")),
		text("token", "The bootstrap token."),
		object("network",
			text("dnsDomain", "Default: cluster.local."),
			texts("podSubnets", "Default: 10.244.0.0/16.").replace(),
			texts("serviceSubnets", "Default: 10.96.0.0/12.").replace()).unused("cni"),
		object("externalCloudProvider", boolean("enabled", "Leaves the Node for a cloud controller to initialise.")).unused("manifests"),
		list("inlineManifests", "Kubernetes objects for the cluster.", object("", text("name", ""), text("contents", "").asWritten())),
	).unused(strings.Fields(`id secret clusterName aescbcEncryptionSecret secretboxEncryptionSecret aggregatorCA serviceAccount apiServer
		controllerManager proxy scheduler discovery etcd coreDNS extraManifests extraManifestHeaders adminKubeconfig
		allowSchedulingOnMasters allowSchedulingOnControlPlanes`)...)
}

func hostShape() *shape {
	return object("HostConfig",
		text("kubeletBinary", "The kubelet to run. Default, with no image: the one on PATH."),
		text("runtimeEndpoint", "The container runtime's socket. Default: containerd's."),
		text("mode", "Whether kernel tunables may be set. Default: auto.", "auto", "metal", "container"),
		text("resolvConf", "The resolver file that pods inherit."),
		text("cgroupRoot", "The cgroup that pods go under. Default: /."),
		text("systemCgroups", "A cgroup for the kubelet to move other programs' processes into."),
		text("kubeletCgroups", "A cgroup for the kubelet to move itself into."),
		text("staticPodListURL", "A URL to fetch static pods from."),
		text("credentialProviderBinDir", "Where credential providers are installed."),
		text("probation", "How long a changed kubelet has to stay healthy. Default: 10s."),
		boolean("clusterPatches", "Takes patches from the cluster."),
	)
}
