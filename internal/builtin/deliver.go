package builtin

import "github.com/gpuyard/gpuyard/devmgr"

var deliverProgram = program{
	name: "deliver.cl", kernels: []string{"deliver"},
	text: `
typedef struct {
    long earlier, own, ordered;
} Share;

typedef struct {
    Starts dst, src;
    Share shares[FAN];
} Plan;

#define PARAMETERS(k) , global WORD *dst##k, global const WORD *src##k, global const WORD *inbox##k
#define FIND_DST(k) \
    if (i < plan.dst.of[k + 1]) dst = dst##k, src = inbox##k, at = i - plan.dst.of[k], share = plan.shares[k]; else
#define FIND_SRC(k) if (j < plan.src.of[k + 1]) src = src##k, from = j - plan.src.of[k]; else
kernel void deliver(Plan plan, global const BITS *order, global const int *refused EACH(PARAMETERS)) {
    if (refused && *refused) return;
    const long i = get_global_id(0) / WORDS, word = get_global_id(0) % WORDS;
    global WORD *dst;
    global const WORD *src;
    long at;
    Share share;
    EACH(FIND_DST) return;

    long from = at;
    if (at >= share.earlier + share.own) {
        from -= share.own;
    } else if (at >= share.earlier) {
        const long j = order[share.ordered + at - share.earlier];
        EACH(FIND_SRC) return;
    }
    dst[at * WORDS + word] = src[from * WORDS + word];
}`,
	onHost: func(v variant) map[string]devmgr.GoKernel {
		return map[string]devmgr.GoKernel{"deliver": devmgr.GoFunc(v.deliver)}
	},
}

// Share says where the elements of one destination come from. So many Earlier ones are in its inbox, its Own follow
// from the bundle's sources, and the rest are in the inbox again. Its own start at the place Ordered in the bundle's
// order.
type Share struct{ Earlier, Own, Ordered int64 }

// Delivery is one launch that fills the destinations of a bundle. The buffers may be of any devices that share a
// context.
type Delivery struct {
	// An Inbox has what other bundles have sent to that destination.
	Dst, Src, Inbox [Fan]Bytes
	Shares          [Fan]Share
	Order           Bytes // from Route
	// Refused is empty, or is a word. Unless that is 0, the launch does nothing.
	Refused devmgr.Buffer[int32]

	plan   deliveryPlan
	kernel *devmgr.Kernel
	words  int
}

type deliveryPlan struct {
	Dst, Src starts
	Shares   [Fan]Share
}

// Prepare comes once the fields are set, for elements of a size. It may block while a kernel is built.
func (d *Delivery) Prepare(device *devmgr.Device, call *Call, size int) (err error) {
	d.plan = deliveryPlan{startsOf(&d.Dst, size), startsOf(&d.Src, size), d.Shares}
	if d.plan.Dst.Of[Fan] == 0 {
		return nil
	}
	v := variant{group: 1, numberSize: IndexSize(int(d.plan.Src.Of[Fan]))}.moving(size,
		append(append(make([]Bytes, 0, 2*Fan), d.Dst[:]...), d.Src[:]...)...) // an inbox is a whole buffer
	kernels, err := deliverProgram.on(device, call, v)
	if err == nil {
		d.kernel, d.words = kernels[0], int(d.plan.Dst.Of[Fan])*v.words
	}
	return err
}

// Launch does nothing if the destinations are empty.
func (d *Delivery) Launch(q *devmgr.Queue) error {
	if d.words == 0 {
		return nil
	}
	to, from, in := &d.Dst, &d.Src, &d.Inbox
	return q.Launch(d.kernel, devmgr.Range(d.words), d.plan, d.Order, d.Refused,
		to[0], from[0], in[0], to[1], from[1], in[1], to[2], from[2], in[2], to[3], from[3], in[3],
		to[4], from[4], in[4], to[5], from[5], in[5], to[6], from[6], in[6], to[7], from[7], in[7])
}

type readBytes = devmgr.Const[byte]

// deliver moves an element along with its first word.
func (v variant) deliver(p devmgr.Part, plan deliveryPlan, order readBytes, refused devmgr.Const[int32],
	d0 []byte, s0, i0 readBytes, d1 []byte, s1, i1 readBytes, d2 []byte, s2, i2 readBytes, d3 []byte, s3, i3 readBytes,
	d4 []byte, s4, i4 readBytes, d5 []byte, s5, i5 readBytes, d6 []byte, s6, i6 readBytes, d7 []byte, s7, i7 readBytes,
) {
	if refused != nil && refused[0] != 0 {
		return
	}
	dst := [Fan][]byte{d0, d1, d2, d3, d4, d5, d6, d7}
	src := [Fan][]byte{s0, s1, s2, s3, s4, s5, s6, s7}
	inbox := [Fan][]byte{i0, i1, i2, i3, i4, i5, i6, i7}
	for i := (p.Lo[0] + v.words - 1) / v.words; i*v.words < p.Hi[0]; i++ {
		to, at := plan.Dst.find(int64(i))
		share := plan.Shares[to]
		switch amongOwn := int64(at) - share.Earlier; {
		case amongOwn < 0:
			v.move(dst[to], at, inbox[to], at)
		case amongOwn >= share.Own:
			v.move(dst[to], at, inbox[to], at-int(share.Own))
		default:
			from, index := plan.Src.find(int64(v.numberAt(order, int(share.Ordered+amongOwn))))
			v.move(dst[to], at, src[from], index)
		}
	}
}
