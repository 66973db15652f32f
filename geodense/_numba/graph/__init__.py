"""DBSCAN on a distance graph in compressed sparse row (CSR) form."""
