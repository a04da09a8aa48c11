/*
 * The lease of one writer, with three witnesses. `make model` has spin try every order of the steps below.
 *
 * Time is in ticks, which pass at once for all: the margin for drift and the time to stop a task are left out.
 * Any message may be lost or late, so no step needs a partition. The leader may give up at any moment.
 * Each KEEPS(rule) is a rule of the protocol. With -DWITHOUT=rule the model must fail.
 * A run has one of three complications, unless -DTOGETHER allows them all, which takes minutes.
 */
#define LEASE 2
#define ABSENCE 1
#define LONG (LEASE + ABSENCE)

#define COUNTS_FROM_SENDING 1
#define LAPSE_IS_FINAL 2
#define RENEWAL_NEEDS_A_MAJORITY 3
#define JOINT_NEEDS_BOTH 4
#define HOLDER_IGNORES_OLD_ORDERS 5
#define CHANGE_WAITS_FOR_HOLDER 6
#define COUNTS_FROM_CHANGE 7
#define COUNTS_FROM_ELECTION 8
#define COUNTS_FROM_LAST_GRANT 9
#define REFUSALS_LEAVE_NO_MAJORITY 10
#define REFUSALS_ARE_OF_ONE_REVOCATION 11
#define WITNESS_IGNORES_OLD_ORDERS 12
#define REFUSAL_IS_STORED 13
#define RESTART_ASSUMES_A_GRANT 14
#define REBOOT_WAITS_FOR_ENROLMENT 15
#define WAITS_OUT_ABSENCE 16
#define ABSENCE_ENDS_AFTER_CUT 17
#define ABSENCE_ENDS_AFTER_HEARTBEAT 18
/* No rule, but the proof that the model can get as far as a second writer. */
#define MOVING_IS_ALLOWED 19

#ifndef WITHOUT
#define WITHOUT 0
#endif
#define KEEPS(rule) (WITHOUT != rule)

/* Sets of witnesses are masks. The voters change from OLD to NEW, by way of a joint step. */
#define OLD 7
#define NEW 4
#define LEADER 8
#define BEFORE 0
#define JOINT 1
#define AFTER 2
#define SIZE(set) (((set) & 1) + (((set) >> 1) & 1) + (((set) >> 2) & 1))
#define MAJORITY(set, of) (2 * SIZE((set) & (of)) > SIZE(of))
#define MIN(a, b) ((a) < (b) -> (a) : (b))
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* The holder. Its task writes while ticks are left. A request to renew is `age` ticks old, and `grants` has its answers. */
byte left = LEASE, age, grants, knownStep = BEFORE;
/* Whether it has cut the lease of an absence back to its usual length. */
bool cut;

/* The witnesses: the ticks since each one's last grant, and the newest era that it knows of. */
byte quiet[3], knownEra[3];

/* The servers. An odd era is a revocation, and the node's return begins the next. No lease is taken to run from later than `since` ticks ago. */
byte era, step = BEFORE, since, refusals;
bool absent, moved;

mtype = { nodeReturns, votersChange, agentLeaves };
mtype complication;
#ifdef TOGETHER
#define HAS(c) true
#else
#define HAS(c) (complication == c)
#endif

#define LAST_ERA (HAS(nodeReturns) -> 3 : 1)
#define REVOKED(e) ((e) % 2 == 1)
#define VOTERS (step == AFTER -> NEW : OLD)
#define RENEWS(of) (KEEPS(RENEWAL_NEEDS_A_MAJORITY) -> MAJORITY(grants, of) : (grants & (of)) != 0)
#define WITNESSES_RENEW (knownStep == BEFORE -> RENEWS(OLD) : (RENEWS(NEW) && (knownStep == AFTER || !KEEPS(JOINT_NEEDS_BOTH) || RENEWS(OLD))))
#define REFUSED (KEEPS(REFUSALS_LEAVE_NO_MAJORITY) -> !MAJORITY(OLD & ~refusals, VOTERS) : (refusals & VOTERS) != 0)
#define MAY_RENEW (left > 0 || !KEEPS(LAPSE_IS_FINAL))

inline renew() {
	left = MAX(left, LEASE - (KEEPS(COUNTS_FROM_SENDING) -> age : 0))
}

inline hearHolder() {
	since = 0;
	if
	:: REVOKED(era) -> era++; refusals = (KEEPS(REFUSALS_ARE_OF_ONE_REVOCATION) -> 0 : refusals)
	:: else
	fi
}

inline witness(w) {
	if
	/* It grants. */
	:: d_step { MAY_RENEW && !REVOKED(knownEra[w]) -> quiet[w] = 0; grants = grants | (1 << w) }
	/* It gets orders: the next ones, or old ones from a deposed leader. */
	:: d_step { knownEra[w] < era -> knownEra[w]++ }
	:: d_step { knownEra[w] > 0 && !KEEPS(WITNESS_IGNORES_OLD_ORDERS) -> knownEra[w]-- }
	/* It is asked to refuse, and the leader gets its answer. */
	:: d_step {
		REVOKED(era) -> knownEra[w] = era; refusals = refusals | (1 << w);
		since = (KEEPS(COUNTS_FROM_LAST_GRANT) -> MIN(since, quiet[w]) : since)
	}
	/* Its agent restarts. */
	:: d_step { quiet[w] = (KEEPS(RESTART_ASSUMES_A_GRANT) -> 0 : LEASE); knownEra[w] = (KEEPS(REFUSAL_IS_STORED) -> knownEra[w] : 0) }
	/* Its machine comes back, with a file of any age. */
	:: d_step { quiet[w] = 0; knownEra[w] = (KEEPS(REBOOT_WAITS_FOR_ENROLMENT) -> era : 0) }
	fi
}

active proctype cluster() {
#ifndef TOGETHER
	if
	:: complication = nodeReturns
	:: complication = votersChange
	:: complication = agentLeaves
	fi;
#endif
end:
	do
	/* A tick. */
	:: d_step {
		left = MAX(left - 1, 0); age = MIN(age + 1, LEASE); since = MIN(since + 1, LONG);
		quiet[0] = MIN(quiet[0] + 1, LEASE); quiet[1] = MIN(quiet[1] + 1, LEASE); quiet[2] = MIN(quiet[2] + 1, LEASE);
		grants = (age == LEASE && KEEPS(COUNTS_FROM_SENDING) -> 0 : grants)
	}

	/* The holder sends a request, takes its answers, and gets orders. */
	:: d_step { age = 0; grants = 0 }
	:: d_step { MAY_RENEW && ((grants & LEADER) != 0 || WITNESSES_RENEW) -> renew(); assert(!(moved && left > 0)) }
	:: d_step { knownStep < step -> knownStep++ }
	:: d_step { knownStep > BEFORE && !KEEPS(HOLDER_IGNORES_OLD_ORDERS) -> knownStep-- }

	:: witness(0)
	:: witness(1)
	:: witness(2)

	/* The leader acknowledges a heartbeat, or gives an agent leave to stop. */
	:: d_step { era < LAST_ERA -> hearHolder(); grants = grants | LEADER }
	:: d_step { HAS(agentLeaves) && left > 0 && !REVOKED(era) -> hearHolder(); absent = true; cut = false; left = LONG }
	/* The next agent cuts the lease, has a heartbeat acknowledged, and takes the leave back. */
	:: d_step { absent && !cut -> cut = true; left = MIN(left, LEASE) }
	:: d_step {
		absent && !REVOKED(era) && (cut || !KEEPS(ABSENCE_ENDS_AFTER_CUT)) ->
		since = (KEEPS(ABSENCE_ENDS_AFTER_HEARTBEAT) -> 0 : since); absent = false; cut = false
	}
	/* It changes the voters. */
	:: d_step { HAS(votersChange) && !REVOKED(era) && step == BEFORE -> step = JOINT }
	:: d_step {
		!REVOKED(era) && step == JOINT && (knownStep == JOINT || !KEEPS(CHANGE_WAITS_FOR_HOLDER)) ->
		step = AFTER; since = (KEEPS(COUNTS_FROM_CHANGE) -> 0 : since)
	}
	/* A new leader knows of no heartbeat. */
	:: d_step { since = (KEEPS(COUNTS_FROM_ELECTION) -> 0 : LONG) }
	/* It revokes, and at last starts a second writer. */
	:: d_step { !REVOKED(era) -> era++ }
	:: d_step {
		REVOKED(era) && REFUSED && since >= (absent && KEEPS(WAITS_OUT_ABSENCE) -> LONG : LEASE) ->
		moved = true; assert(left == 0 && KEEPS(MOVING_IS_ALLOWED))
	}
	od
}
