package controllertest

import "github.com/keelson-project/keelson/internal/controllers/pipeline"

// KubeletConfigController returns Keelson's controller from MachineConfig to KubeletConfig.
func KubeletConfigController() Controller {
	return pipeline.KubeletConfig(&pipeline.ConfigReader{})
}

// NodenameController returns Keelson's controller from MachineConfig and Hostname to Nodename.
func NodenameController() Controller { return pipeline.Nodename(&pipeline.ConfigReader{}) }

// NodeIPConfigController returns Keelson's controller from MachineConfig to NodeIPConfig.
func NodeIPConfigController() Controller {
	return pipeline.NodeIPConfig(&pipeline.ConfigReader{})
}

// NodeIPController returns Keelson's controller from NodeIPConfig and HostAddress to NodeIP.
func NodeIPController() Controller { return pipeline.NodeIP(nil) }

// KubeletSpecController returns Keelson's controller from KubeletConfig, Nodename, NodeIP and
// HostProfile to KubeletSpec.
func KubeletSpecController() Controller { return pipeline.KubeletSpec() }

// NodeMetadataController returns Keelson's controller from MachineConfig and KubeletSpec to NodeMetadata.
func NodeMetadataController() Controller {
	return pipeline.NodeMetadata(&pipeline.ConfigReader{})
}
