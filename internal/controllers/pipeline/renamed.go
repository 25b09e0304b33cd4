package pipeline

// Patience is the old name of AddressWait.
const Patience = AddressWait
