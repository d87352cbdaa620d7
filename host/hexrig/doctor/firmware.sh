# Prints what the device says of its chip, its DSP's firmware and its FastRPC files. It changes nothing.
exec 2> /dev/null
show() { [ -r "$1" ] && echo "$1: $(tr -d '\000' < "$1")"; }

for name in family machine soc_id revision; do show "/sys/devices/soc0/$name"; done
show /proc/device-tree/compatible
grep '^PRETTY_NAME=' /etc/os-release
if command -v getprop > /dev/null; then
  for name in ro.board.platform ro.soc.model ro.vendor.build.fingerprint ro.build.type ro.debuggable; do
    echo "$name: $(getprop "$name")"
  done
fi
command -v getenforce > /dev/null && echo "SELinux: $(getenforce)"
echo "user and groups: $(id -u) $(id -G)"

for processor in /sys/class/remoteproc/*; do
  for name in name state firmware; do show "$processor/$name"; done
done
show /sys/kernel/debug/qcom_socinfo/cdsp/name
grep -i cdsp /sys/devices/soc0/images

ls -lLnd /dev/fastrpc* /dev/adsprpc* /dev/dma_heap/* /dev/ion \
  /vendor/lib64/libcdsprpc.so /usr/lib/libcdsprpc.so* /usr/lib/*/libcdsprpc.so* /usr/local/lib/libcdsprpc.so*
find /vendor/dsp /vendor/lib/rfsa /dsp /usr/lib/dsp /usr/lib/rfsa /usr/share/qcom -name 'fastrpc_shell*_3' |
  while read -r shell; do
    echo "$shell: $(grep -a -o -m 1 'QC_IMAGE_VERSION_STRING=[!-~]*' "$shell")"
  done
exit 0
