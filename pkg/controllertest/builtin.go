package controllertest

import "github.com/keelson-project/keelson/internal/controllers"

// KubeletConfigController returns Keelson's controller from MachineConfig to KubeletConfig.
func KubeletConfigController() Controller {
	return controllers.KubeletConfig(&controllers.ConfigReader{})
}

// NodenameController returns Keelson's controller from MachineConfig and Hostname to Nodename.
func NodenameController() Controller { return controllers.Nodename(&controllers.ConfigReader{}) }

// NodeIPConfigController returns Keelson's controller from MachineConfig to NodeIPConfig.
func NodeIPConfigController() Controller {
	return controllers.NodeIPConfig(&controllers.ConfigReader{})
}

// NodeIPController returns Keelson's controller from NodeIPConfig and HostAddress to NodeIP.
func NodeIPController() Controller { return controllers.NodeIP(nil) }

// KubeletSpecController returns Keelson's controller from KubeletConfig, Nodename, NodeIP and
// HostProfile to KubeletSpec.
func KubeletSpecController() Controller { return controllers.KubeletSpec() }

// NodeMetadataController returns Keelson's controller from MachineConfig and KubeletSpec to NodeMetadata.
func NodeMetadataController() Controller {
	return controllers.NodeMetadata(&controllers.ConfigReader{})
}
