package eventlog

// Reason is for programs to match, so a released one never changes. Each has a row in docs/events.md.
type Reason string

// The agent and the node.
const (
	AgentStarted  Reason = "AgentStarted"
	AgentStopped  Reason = "AgentStopped"
	NodeHealthy   Reason = "NodeHealthy"
	NodeUnhealthy Reason = "NodeUnhealthy"
	NodeReady     Reason = "NodeReady"
	NodeNotReady  Reason = "NodeNotReady"
	FileRepaired  Reason = "FileRepaired"
	FileRewritten Reason = "FileRewritten"

	APIServerUnreachable Reason = "APIServerUnreachable"
	APIServerReachable   Reason = "APIServerReachable"
	RuntimeUnavailable   Reason = "RuntimeUnavailable"
	RuntimeAvailable     Reason = "RuntimeAvailable"
)

// Changes. A Kubernetes Event about the same thing has the same reason.
const (
	ConfigOnProbation   Reason = "ConfigOnProbation"
	ConfigApplied       Reason = "ConfigApplied"
	ConfigRefused       Reason = "ConfigRefused"
	ConfigPending       Reason = "ConfigPending"
	ConfigStaged        Reason = "ConfigStaged"
	ConfigUnconfirmed   Reason = "ConfigUnconfirmed"
	ConfigConfirmed     Reason = "ConfigConfirmed"
	ConfigProvisional   Reason = "ConfigProvisional"
	ConfigVerified      Reason = "ConfigVerified"
	ConfigUnverified    Reason = "ConfigUnverified"
	ConfigRolledBack    Reason = "ConfigRolledBack"
	EvictingForRollback Reason = "EvictingForRollback"
)

// The kubelet.
const (
	KubeletStarted    Reason = "KubeletStarted"
	KubeletReattached Reason = "KubeletReattached"
	KubeletStopped    Reason = "KubeletStopped"
	KubeletFailed     Reason = "KubeletFailed"
)

// An operator's commands.
const (
	PauseRequested        Reason = "PauseRequested"
	ResumeRequested       Reason = "ResumeRequested"
	StartRequested        Reason = "StartRequested"
	StopRequested         Reason = "StopRequested"
	RestartRequested      Reason = "RestartRequested"
	DrainRequested        Reason = "DrainRequested"
	UncordonRequested     Reason = "UncordonRequested"
	JoinRequested         Reason = "JoinRequested"
	AdoptRequested        Reason = "AdoptRequested"
	UndoAdoptionRequested Reason = "UndoAdoptionRequested"
	ResetRequested        Reason = "ResetRequested"
	RequestCompleted      Reason = "RequestCompleted"
	RequestFailed         Reason = "RequestFailed"
)
