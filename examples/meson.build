executable('sites', 'sites.c', include_directories: includes, link_with: librdmameter)
