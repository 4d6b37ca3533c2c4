# SPDX-License-Identifier: Apache-2.0
# `make source` fills in the version. This uses only rpm's own macros and, where they exist,
# systemd's, so that any rpmbuild can build it.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}

Name:           sickbay
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Keeps jobs off broken nodes of GPU and HPC clusters
License:        Apache-2.0 AND MIT
Source0:        sickbay-%{version}.tar.gz

BuildRequires:  gcc make cmake >= 3.20 protobuf-c-compiler systemd-rpm-macros
BuildRequires:  pkgconfig(jansson) pkgconfig(yaml-0.1) pkgconfig(libpcre2-8) pkgconfig(zlib)
BuildRequires:  pkgconfig(sqlite3) pkgconfig(libevent_core) pkgconfig(libnghttp2)
BuildRequires:  pkgconfig(libprotobuf-c) pkgconfig(libcurl)
BuildRequires:  pkgconfig(libmicrohttpd) pkgconfig(gnutls) pkgconfig(libpq)
# Loaded on first use, so rpm does not see it.
Requires:       libcurl.so.4()(64bit)

%description
sickbay says whether work can run on a node, why not, and what to do. Its
agent does so all the time, keeps Kubernetes and Slurm off a broken node, and
returns a node that recovers.

%package fleet
Summary:        Dashboard and history for a cluster that runs sickbay
Requires:       sickbay%{?_isa} = %{version}-%{release}

%description fleet
sickbay-fleet gathers the events of a cluster's nodes, and serves its
dashboard. No node's protection depends on it.

%prep
%setup -q

%build
%{?set_build_flags}
cmake -S . -B build -DCMAKE_INSTALL_PREFIX=%{_prefix} -DSICKBAY_UNIT_DIR=%{_unitdir} \
    -DUPLOT_ARCHIVE=uplot.tgz
cmake --build build %{?_smp_mflags}
cp build/uplot/package/LICENSE LICENSE.uPlot

%install
DESTDIR=%{buildroot} cmake --install build

%post
%{?systemd_post:%systemd_post sickbayd.service}

%preun
%{?systemd_preun:%systemd_preun sickbayd.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart sickbayd.service}

%post fleet
%{?systemd_post:%systemd_post sickbay-fleet.service}

%preun fleet
%{?systemd_preun:%systemd_preun sickbay-fleet.service}

%postun fleet
%{?systemd_postun_with_restart:%systemd_postun_with_restart sickbay-fleet.service}

%files
%license LICENSE LICENSE.uPlot
%{_bindir}/sickbay
%{_bindir}/sickbayd
%{_bindir}/sickbay-slurm-*
%{_unitdir}/sickbayd.service
%{_datadir}/sickbay
%{_datadir}/bash-completion
%{_datadir}/zsh
%doc %{_datadir}/doc/sickbay
%{_mandir}/man1/*
%{_mandir}/man5/*
%{_mandir}/man8/sickbayd.8*

%files fleet
%{_bindir}/sickbay-fleet
%{_unitdir}/sickbay-fleet.service
%{_mandir}/man8/sickbay-fleet.8*
