# shellcheck shell=bash disable=SC2034
title='ARM64 boards and virtual machines with UEFI'
arch=arm64
loader=systemd-boot
packages=(linux-image-arm64 firmware-realtek)
kernel_options='console=ttyAMA0,115200 console=ttyS0,115200 console=tty0'
