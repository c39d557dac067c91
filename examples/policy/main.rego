package main

# A replacement deletes too.
deny contains message if {
	some resource in input.resource_changes
	"delete" in resource.change.actions
	message := sprintf("%s must not be destroyed", [resource.address])
}

warn contains message if {
	count(input.resource_changes) > 50
	message := "this workspace has over 50 resources; consider splitting it"
}
