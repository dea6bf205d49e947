package devmgr

import (
	"cmp"
	"context"

	"github.com/gpuyard/gpuyard/internal/engine"
)

// Upload copies src to dst, which has the same length, in q's order. The caller may change src as soon as Upload
// returns. It blocks while the bytes are copied out of src, and for a large upload that means waiting for q's earlier
// work; to avoid that, fill a pinned buffer and use Copy.
func Upload[T any](q *Queue, dst Buffer[T], src []T) error {
	return q.wrap("Upload", upload(context.Background(), q, dst, src))
}

// UploadContext is Upload that returns when ctx ends, and never touches src after that. An upload that is cut short
// leaves q usable, and any part of dst may have been written.
func UploadContext[T any](ctx context.Context, q *Queue, dst Buffer[T], src []T) error {
	return q.wrap("UploadContext", upload(ctx, q, dst, src))
}

// Download copies src to dst, which has the same length, after q's earlier work. It blocks until dst is filled.
func Download[T any](q *Queue, dst []T, src Buffer[T]) error {
	return q.wrap("Download", download(context.Background(), q, dst, src))
}

// DownloadContext is Download that returns when ctx ends, and never touches dst after that. A download that is cut
// short leaves q usable and its work running, and any part of dst may have been written.
func DownloadContext[T any](ctx context.Context, q *Queue, dst []T, src Buffer[T]) error {
	return q.wrap("DownloadContext", download(ctx, q, dst, src))
}

func upload[T any](ctx context.Context, q *Queue, dst Buffer[T], src []T) error {
	if err := q.checkTransfer(ctx); err != nil {
		return err
	}
	if err := cmp.Or(dst.view().CheckWritable(q.manager()), checkLengths(dst.Len(), len(src))); err != nil {
		return err
	}
	return q.core().Upload(ctx, dst.view(), bytesOf(src))
}

func download[T any](ctx context.Context, q *Queue, dst []T, src Buffer[T]) error {
	if err := q.checkTransfer(ctx); err != nil {
		return err
	}
	if err := cmp.Or(src.view().Check(q.manager()), checkLengths(len(dst), src.Len())); err != nil {
		return err
	}
	if err := q.core().Download(ctx, bytesOf(dst), src.view()); err != nil {
		return err
	}
	return q.core().Device().Manager.CheckDelivered(q.core().Stream())
}

func (q *Queue) checkTransfer(ctx context.Context) error {
	if err := q.core().CheckRealCommand(); err != nil || ctx != nil {
		return err
	}
	return engine.ErrNilContext
}
