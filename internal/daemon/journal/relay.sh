# The program of the transient unit. It is a script so that it costs little memory, and still works after
# Keelson has been uninstalled. It is given FIFO, LOG, MAX_SIZE and STATE_DIR.

# Opening a FIFO only for reading would block if the daemon has ended already.
exec 3<>"$FIFO"
exec <"$FIFO" 3>&-

# The daemon has the only writing end, so this lasts exactly as long as the daemon.
# If journald is not running, the output is discarded, and the unit fails after a while to connect again.
if [ -n "$JOURNAL_STREAM" ]; then cat; else timeout 10 cat; fi || exit

# The same steps as kubeletlog.File.Rotate.
rotate() {
	[ -f "$LOG" ] && size=$(stat -L -c %s "$LOG") && [ "$size" -ge "$MAX_SIZE" ] || return 0

	{
		flock 4
		size=$(stat -L -c %s "$LOG") && [ "$size" -ge "$MAX_SIZE" ] || return 0
		tail -c "+$((size > 2 * MAX_SIZE ? size - 2 * MAX_SIZE + 1 : 1))" "$LOG" >"$LOG.1.new"
		true >"$LOG"
		mv -f "$LOG.1.new" "$LOG.1"
	} 4<"$LOG"
}

kubelet_runs() {
	[ -e "$kubelet" ] ||
		kubelet=$(grep -lszxF -e "KEELSON_OWNER=process:$STATE_DIR" -e "KEELSON_OWNER=container:$STATE_DIR" /proc/[0-9]*/environ | head -n 1)
	[ -n "$kubelet" ]
}

# The shell runs a trap only between commands, so this lets a rotation finish.
trap stopping=yes TERM

# A rotation that fails, as on a full disk, does not end the loop.
while rotate; [ -z "$stopping" ]; do
	sleep 2 &
	wait $! && kubelet_runs || break
done

exit 0
