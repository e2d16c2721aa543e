# shellcheck shell=bash disable=SC2034
title='Intel N100, and any other x86-64 PC with UEFI'
arch=amd64
loader=systemd-boot
packages=(linux-image-amd64 firmware-intel-graphics firmware-realtek intel-media-va-driver intel-microcode)
# The timer check fails at random in a busy virtual machine.
kernel_options='console=ttyS0,115200 console=tty0 no_timer_check'
