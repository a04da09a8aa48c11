package api

import (
	"context"
	"net/http"
	"time"
)

// MoveRequest says where a volume is to go. With none of the first three, it goes to the disk of any other node.
type MoveRequest struct {
	NodeID, Class, PluginID string `json:",omitempty"`
	// Only leaves those of its allocation's other volumes where they are that can stay.
	Only bool `json:",omitempty"`
	// CapacityBytes, if it is more than the volume has, is the size of its new disk.
	CapacityBytes int64 `json:",omitempty"`
	// Secrets go over those that the new disks get from their volumes or their class.
	Secrets map[string]string `json:",omitempty"`
	MoveLimits
	// DryRun only says what would be done.
	DryRun bool `json:",omitempty"`
}

// MoveLimits may be changed while a move is under way. One that is nil keeps its value, or its default.
type MoveLimits struct {
	// Bandwidth is in bytes a second. Zero is no limit.
	Bandwidth *int64 `json:",omitempty"`
	// MaxDowntime is the longest that the last round of the copy may be expected to take.
	MaxDowntime *time.Duration `json:",omitempty"`
}

// Move gives volumes new disks with the same data.
type Move struct {
	ID, Namespace string
	// NodeID is where the new disks are filled. DrainedNodeID is the node whose drain began the move, if any.
	NodeID, NodeName string
	DrainedNodeID    string `json:",omitempty"`
	// Phase is creating, filling, stopping, finishing or swapping, and then done, failed or cancelled.
	Phase string
	Ended bool
	// WaitsFor completes the sentence "It waits for …". Outrun is true if that is a change of its limits.
	WaitsFor string `json:",omitempty"`
	Outrun   bool   `json:",omitempty"`
	Error    string `json:",omitempty"`
	MoveLimits
	// Round counts the rounds of the copy, while that goes on. Progress is nil between them.
	Round    int             `json:",omitempty"`
	Progress *BackupProgress `json:",omitempty"`
	// ExpectedDowntime is how long the last round would take, or zero if that is not known yet.
	ExpectedDowntime time.Duration `json:",omitempty"`
	// StoppedAt is when it began to stop the volumes' users, if it has.
	StoppedAt time.Time `json:",omitzero"`
	Volumes   []*RestoredVolume
	// Keep is how long the old disks are kept. Zero is until someone deletes them.
	Keep time.Duration
	// Since is when it entered its phase.
	CreatedAt, Since time.Time
	Indexes
}

// MoveVolume begins the move of a volume, and of those that have to go with it. It does not wait for it.
func (c *Client) MoveVolume(ctx context.Context, id string, request MoveRequest) (*Move, error) {
	return send[*Move](ctx, c, http.MethodPut, path("volume", "csi", id, "move"), request)
}

// Moves lists those that are under way, and the last that ended.
func (c *Client) Moves(ctx context.Context, q Query) ([]*Move, Meta, error) {
	return read[[]*Move](ctx, c, path("moves"), q)
}

// Move reads one.
func (c *Client) Move(ctx context.Context, id string, q Query) (*Move, Meta, error) {
	return read[*Move](ctx, c, path("move", id), q)
}

// LimitMove changes the limits of one that is under way.
func (c *Client) LimitMove(ctx context.Context, id string, limits MoveLimits) (*Move, error) {
	return send[*Move](ctx, c, http.MethodPut, path("move", id), limits)
}

// CancelMove gives up on one that has not swapped its disks in.
func (c *Client) CancelMove(ctx context.Context, id string) (*Move, error) {
	return send[*Move](ctx, c, http.MethodDelete, path("move", id), nil)
}
