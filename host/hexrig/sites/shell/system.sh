# Says what this computer is.
say machine "$(uname -m)"
read -r kernel < /proc/sys/kernel/osrelease && say kernel "$kernel"
say cores "$(nproc)"
if command -v getprop > /dev/null && [ -n "$(getprop ro.product.cpu.abi)" ]; then
  say android "$(getprop ro.build.version.release)"
  say model "$(getprop ro.product.model)"
  say soc "$(getprop ro.soc.model)"
  say abi "$(getprop ro.product.cpu.abi)"
elif [ -r /proc/device-tree/model ]; then
  say model "$(tr -d '\000' < /proc/device-tree/model)"
fi
cpu= features=
while [ -z "$features" ] && read -r line; do
  case $line in
    'model name'*) cpu=$line ;;
    Features*) features=$line ;;
    stepping*) break ;; # x86, which has no Features
  esac
done < /proc/cpuinfo
say cpu "$cpu"
say features "$features"
