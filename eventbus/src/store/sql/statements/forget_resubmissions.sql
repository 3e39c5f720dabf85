update {eventbus.delivery} set resubmitted = false where consumer = $1 and due_at is not null and resubmitted
