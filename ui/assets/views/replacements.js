// The move or restore that a volume is in, or was in last.
import { h } from '../dom.js';
import { age, exact, instant, now } from '../format.js';
import { card, facts, nodeLink, progress, prose, volumeLink } from '../parts.js';
import { statusBadge } from '../status.js';

const shownFor = 24 * 3600_000;

export function replacements(id, moves, restores) {
  const last = [...(moves.data ?? []), ...(restores.data ?? [])].filter((r) => r.Volumes.some((v) => v.VolumeID === id))
    .sort((a, b) => b.CreateIndex - a.CreateIndex)[0];
  if (!last || (last.Ended && now() - instant(last.Since) > shownFor)) return null;
  const old = last.Volumes.find((v) => v.VolumeID === id).OldVolumeID;
  return card(last.BackupID ? 'Restore' : 'Move', last.Ended && `${age(last.Since)} ago`, facts({
    Phase: statusBadge(last.Phase),
    To: last.NodeID && nodeLink(last.NodeID, last.NodeName),
    Round: last.Round > 0 && !last.Ended && String(last.Round),
    Copied: last.Progress && progress(last.Progress),
    'Expected downtime': last.ExpectedDowntime > 0 && `${exact(last.ExpectedDowntime / 1e6)}, and the tasks’ own stop and start`,
    'Waits for': last.WaitsFor && prose(last.WaitsFor),
    Error: last.Error && h('p.error', last.Error),
    'Old disk': old && volumeLink(last.Namespace, old),
  }));
}
