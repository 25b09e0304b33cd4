// Package apply is the workflow that every config change goes through: validate, pin the kubelet,
// preflight, activate, probation, and then commit or roll back. It runs outside the controller
// runtime, and is the only writer of the MachineConfig and Revision resources.
//
//   - [Loop] serves one request at a time. What it does next depends on its state; see state.go.
//   - changeRunner takes one change through the steps, and retries it if it has to wait.
//   - builder works out the candidate, which is the revision that a request asks for.
//   - Package preflight checks a candidate against the host and the running pods.
//   - activator changes what runs: it drains, activates, commits and rolls back.
//   - Package probation decides whether a new kubelet works, with the checks in package nodecheck.
//   - Package store keeps the revisions and the staged change.
//   - reporter publishes the status, the Revision resources and Kubernetes Events.
package apply
