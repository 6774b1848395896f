# scripts/rpm builds this. It calls Meson itself, so that it also builds where there are no Meson macros.
%bcond_without mpi
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
# The plug-ins are no libraries for other packages.
%global __provides_exclude_from ^%{_libdir}/rdmameter/.*$

Name:           rdmameter
Version:        0.1.0
Release:        1%{?dist}
Summary:        Tell how fast an RDMA fabric is and where the time goes
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  python3
BuildRequires:  systemd-rpm-macros
BuildRequires:  libcsv-devel
BuildRequires:  pkgconfig(expat)
BuildRequires:  pkgconfig(hwloc) >= 2.1
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libcurl) >= 7.62
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.71
BuildRequires:  pkgconfig(libnl-3.0)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(numa)
%if %{with mpi}
BuildRequires:  openmpi-devel
%endif

%description
rdmameter measures latency, bandwidth and connection set-up on InfiniBand, RoCE,
iWARP and libfabric, finds what is misconfigured, and traces the RDMA calls of
any program. Its stand-ins for perftest and cmtime are in a folder of their own.

%if %{with mpi}
%package cluster
Summary:        Find the bad link in an RDMA cluster
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description cluster
The MPI program behind "rdmameter cluster", built for Open MPI.
%endif

%package watch
Summary:        Probe an RDMA fabric while jobs run
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description watch
The agent behind "rdmameter watch", with alert rules and a dashboard, and the
plug-in with which "rdmameter locate" asks Prometheus.

%package -n librdmameter
Summary:        Timed sites and a log for RDMA programs

%description -n librdmameter
librdmameter keeps the count, total, maximum and percentiles of each timed place
in a program, without locks, and writes a log that marks stalls.

%package -n librdmameter-devel
Summary:        Development files for librdmameter
Requires:       librdmameter%{?_isa} = %{version}-%{release}

%description -n librdmameter-devel
The header, static library and manual page of librdmameter.

%prep
%setup -q

%build
%{?with_mpi:%{?_openmpi_load}}
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" meson setup build --buildtype plain --prefix %{_prefix} \
    --libdir %{_libdir} --auto-features enabled -Dtests=disabled %{!?with_mpi:-Dmpi=disabled}
meson compile -C build

%install
meson install -C build --no-rebuild --destdir %{buildroot}

# These follow the system's presets, which leave an unknown service off.
%post
%{?systemd_post:%systemd_post rdmameter-serve.service}

%preun
%{?systemd_preun:%systemd_preun rdmameter-serve.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart rdmameter-serve.service}

%post watch
%{?systemd_post:%systemd_post rdmameter-watch.service}

%preun watch
%{?systemd_preun:%systemd_preun rdmameter-watch.service}

%postun watch
%{?systemd_postun_with_restart:%systemd_postun_with_restart rdmameter-watch.service}

%files
%license LICENSE
%doc %{_datadir}/doc/rdmameter
%{_bindir}/rdmameter
%dir %{_libdir}/rdmameter
%{_libdir}/rdmameter/compat
%{_libdir}/rdmameter/*.so
%exclude %{_libdir}/rdmameter/rdmameter-prometheus.so
%{_unitdir}/rdmameter-serve.service
%{_datadir}/bash-completion/completions/rdmameter
%{_datadir}/zsh/site-functions/_rdmameter
%{_mandir}/man1/*

%if %{with mpi}
%files cluster
%{_libdir}/rdmameter/rdmameter-cluster
%endif

%files watch
%{_libdir}/rdmameter/rdmameter-watch
%{_libdir}/rdmameter/rdmameter-prometheus.so
%{_unitdir}/rdmameter-watch.service
%{_datadir}/rdmameter

%files -n librdmameter
%license LICENSE
%{_libdir}/librdmameter.so.*

%files -n librdmameter-devel
%{_includedir}/rdmameter.h
%{_libdir}/librdmameter.a
%{_libdir}/librdmameter.so
%{_libdir}/pkgconfig/rdmameter.pc
%{_mandir}/man3/*
