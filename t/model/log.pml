/*
 * One log of the bucket, with everyone who touches it: two writers, the
 * successor of the first, a sweeper and a reader. Each store request is one
 * atomic step, and anyone may stall for any time between two steps. So a crash
 * is a stall that never ends, and a frozen process is one that does. A notice,
 * once it is sent, may arrive at any time, any number of times, or never.
 *
 * The decisions are those of ngx_rivet_module/broadcast/rules.c. Defining one
 * of the names below takes out one safeguard; ./check expects a counterexample
 * for each.
 */

#define MAX 3 /* batch numbers */

/* The head. Its ETag is a function of these, so a condition compares them. */
typedef Head { byte first; byte last; bool retired };

#define copy(to, from) \
    to.first = from.first; to.last = from.last; to.retired = from.retired
#define same(a, b) \
    (a.first == b.first && a.last == b.last && a.retired == b.retired)

Head head;
byte batch[MAX + 2]; /* whose events it holds; 0 if there is no such object */

/*
 * Gateway g has one batch to write, whose events' IDs are g. All of its
 * processes share "sealed", and only the one that "leader" names may change it.
 */
byte leader[3];
byte sealed[3];

/* Of gateway g, and signed by it: its batch's number, and the head as stored. */
byte told[3];
Head told_head[3];

inline tell()
{
    told[g] = n;
    copy(told_head[g], h)
}

mtype = { waiting, acknowledged, moved, unknown };
mtype = { unseen, ours, theirs };
mtype = { read_head, seal, store, read_back, advance, stop };

mtype outcome[3] = waiting;

byte covered[MAX + 2]; /* what each batch held when a head first covered it */
bool delivered[3];
bool missed;   /* the reader has reported a gap */
byte position; /* of the reader */
byte fetching; /* the batch that it is about to ask for */

inline cover(upto)
{
    i = 1;
    do
    :: i > upto -> break
    :: else ->
        if
        :: covered[i] == 0 -> covered[i] = batch[i]
        :: else
        fi;
        i++
    od;
    i = 0
}

#define is_covered(g) (covered[1] == g || covered[2] == g || covered[3] == g)

inline settle(how)
{
    if
    :: leader[g] == term -> outcome[g] = how
    :: else
    fi;
    next = stop
}

inline decide()
{
    if
#ifndef IGNORES_RETIREMENT
    :: h.retired && h.last < n -> settle(moved)
#endif
#ifndef TRUSTS_SWEPT_BATCH
    :: n < h.first -> settle(unknown)
#endif
    :: else ->
        if
        :: found == unseen -> next = store
        :: found == theirs ->
            n = ((n > h.last) -> n : h.last) + 1;
            found = unseen;
            next = seal
        :: found == ours && h.last < n -> next = advance
        :: found == ours && h.last >= n ->
            if
            :: leader[g] == term && !h.retired -> tell()
            :: else
            fi;
            settle(acknowledged)
        fi
    fi
}

inline find(what)
{
    found = what;
    if
    :: found == ours && h.last < n -> next = advance
#ifdef ADOPTS_BY_OLD_HEAD
    :: found == theirs -> decide()
#endif
    :: else -> next = read_head
    fi
}

proctype writer(byte g; byte term)
{
    Head h;
    byte n, i;
    mtype next = read_head, found = unseen;

    /* a successor takes over at any moment, and its predecessor runs on */
    if
    :: term == 0
    :: atomic {
            term > 0 && outcome[g] == waiting && sealed[g] > 0;
            leader[g] = term;
#ifndef FORGETS_SEAL
            n = sealed[g]
#endif
        }
    fi;

    do
    :: atomic {
            next == read_head;
            copy(h, head);
            if
            :: n == 0 -> n = h.last + 1; next = seal
            :: else -> decide()
            fi
        }

    :: atomic {
            next == seal && n <= MAX;
            if
#ifndef UNFENCED_SEAL
            :: leader[g] != term -> next = stop
#endif
            :: else -> sealed[g] = n; decide()
            fi
        }

    /*
     * Assumed: a swept batch is not made anew during the one round trip between
     * a reader's head and its fetch. That takes two writers on one log, and both
     * a writer and the reader late by more than "retain".
     */
    :: atomic {
            next == store && !(fetching == n && n < head.first);
            next = read_back;
            if
#ifndef OVERWRITES_BATCH
            :: batch[n] != 0
#endif
            :: else ->
                batch[n] = g;
                if
                :: find(ours)
                :: skip /* the reply is lost, or a repeated request gets 412 */
                fi
            fi
        }

    :: atomic {
            next == read_back;
            if
            :: batch[n] == 0 -> find(unseen)
#ifdef NO_EVENT_IDS
            :: else -> find(ours)
#else
            :: batch[n] == g -> find(ours)
            :: else -> find(theirs)
#endif
            fi
        }

    :: atomic {
            next == advance;
            next = read_head;
#ifdef TELLS_BEFORE_HEAD
            tell();
            told_head[g].last = n;
#endif
            if
#ifndef UNFENCED_HEAD
            :: !same(h, head)
#endif
            :: else ->
                h.last = n;
                h.retired = false;
                copy(head, h);
                cover(n);
                if
                :: decide()
                :: skip /* the reply is lost */
                fi
            fi
        }

    :: atomic {
            next == stop;
            h.first = 0; h.last = 0; h.retired = false; n = 0; found = unseen;
            break
        }
    od
}

proctype sweeper()
{
    Head h;
    byte k;

    do
    :: atomic { !head.retired && head.last >= head.first -> copy(h, head) };

        /* it gives up the oldest batch; giving up the last retires the log */
#ifdef DELETES_FIRST
        batch[h.first] = 0;
#endif
        atomic {
            k = h.first;
            if
#ifndef UNFENCED_SWEEP
            :: !same(h, head) -> k = 0
#endif
            :: else ->
                h.first++; h.retired = (h.first > h.last);
                copy(head, h)
            fi;
            h.first = 0; h.last = 0; h.retired = false
        };
        atomic { batch[k] = 0; k = 0 }
    od
}

inline follow(h)
{
    known = h.last;

    if
#ifndef SKIPS_SILENTLY
    :: h.first > position + 1 -> missed = true
#endif
    :: else
    fi;

    position = ((h.first > position + 1) -> h.first - 1 : position)
}

inline deliver(n)
{
    assert(g == covered[n]);
    assert(!delivered[g]);
    delivered[g] = true
}

/* The events of g are taken from the notice, with no read of the store. */
inline believe(n, h)
{
    if
    :: h.last > known -> follow(h)
    :: else
    fi;

    if
#ifdef REPEATS_NOTICE
    :: n <= position -> deliver(n)
#endif
    :: n == position + 1 -> deliver(n); position++
    :: else
    fi;

    g = 0
}

proctype reader()
{
    byte known, g;

    do
    :: atomic {
            (head.last != position || head.first > position + 1);

            assert(head.last >= known);
            follow(head);
            fetching = ((position < known) -> position + 1 : 0)
        };

        atomic {
            if
            :: fetching == 0
            :: else ->
                g = batch[fetching];
                if
                :: g == 0 ->
                    /* only what a head has given up may be missing */
                    assert(fetching < head.first);
                    missed = true
                :: else -> deliver(fetching)
                fi;
                position++; fetching = 0; g = 0
            fi
        }

    :: d_step { told[1] > 0 -> g = 1; believe(told[1], told_head[1]) }
    :: d_step { told[2] > 0 -> g = 2; believe(told[2], told_head[2]) }

    /* anyone can claim that the next batch holds the events of gateway 1 */
#ifdef BELIEVES_FORGERY
    :: atomic { position < head.last -> g = 1; believe(position + 1, head) }
#endif
    od
}

/* True at every moment, for each gateway. */
#define sound(g) ( \
    (outcome[g] != acknowledged \
     || (is_covered(g) && (position < head.last || delivered[g] || missed))) \
    && (outcome[g] != moved || !is_covered(g)) \
    && (covered[1] == g) + (covered[2] == g) + (covered[3] == g) <= 1)

bool was_retired;

proctype monitor()
{
    do
    :: atomic { !(sound(1) && sound(2)) -> assert(false) }
    :: atomic { head.retired && !was_retired -> was_retired = true }
    :: atomic { was_retired && !head.retired -> assert(false) }
    od
}

init
{
    atomic {
        head.first = 1;
        run writer(1, 0);
        run writer(1, 1);
        run writer(2, 0);
        run sweeper();
        run reader();
        run monitor()
    }
}
