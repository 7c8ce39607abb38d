#!/bin/sh
# Like the real one, it appends .gz to the file's name. It holds only the kernel log.
file=nvidia-bug-report.log
while [ $# -gt 0 ]; do
    [ "$1" != --output-file ] || file=${2%.gz}
    shift
done
journalctl --dmesg | gzip >"$file.gz"
